"""A theorem with one of its inputs changed, for tests that must see it fail."""

import dataclasses
import functools

from geomattn import theorems


def broken(name, **inputs):
    """The theorem, with other values for its argument's keywords."""
    theorem = theorems.get(name)
    return dataclasses.replace(theorem, argument=functools.partial(theorem.argument, **inputs))


def assert_refuted(name, **inputs):
    """Both routes must find the changed theorem false: an undecided check does not count."""
    result = broken(name, **inputs).verify()
    failed = {check.arithmetic for check in result.failures if check.status == "refuted"}
    assert not result.holds
    assert failed & {"exact", "ball"}, result
    assert "float" in failed, result
    return result
