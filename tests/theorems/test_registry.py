import importlib
import pkgutil
import re

import pytest

from geomattn import GeomattnError, theorems

EVIDENCE = {
    "affine": "proved for all sizes",
    "hull": "proved for all sizes",
    "depth": "proved for all sizes",
    "weights": "proved for these sizes",
    "sphere": "proved for its example",
}


# The derivations' tests verify them at seed 0.
@pytest.mark.parametrize("name", theorems.names())
def test_every_theorem_holds_in_two_arithmetics(name):
    result = theorems.get(name).verify(seed=1)
    assert result.holds, result
    assert result.residual is not None
    assert any(check.arithmetic != "float" and not check.cross_check for check in result.checks)
    assert result.evidence == EVIDENCE.get(name, result.evidence)


@pytest.mark.parametrize("name", theorems.names())
def test_every_theorem_has_a_file_name_a_title_and_a_source(name):
    theorem = theorems.get(name)
    assert re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name)
    assert theorem.title and theorem.source


def test_no_theorem_is_left_out_or_hidden_by_another_of_its_name():
    modules = [
        importlib.import_module(x.name) for x in pkgutil.iter_modules(theorems.__path__, "geomattn.theorems.")
    ]
    defined = {theorem for module in modules for theorem in getattr(module, "THEOREMS", ())}
    assert sorted(theorem.name for theorem in defined) == sorted(theorems.names())


def test_verify_takes_names_and_theorems():
    false = theorems.Theorem("false", "1 = 2.", lambda proof: proof.equal("1 = 2", 1, 2))
    results = theorems.verify(["sphere", false], seed=3)
    assert [(result.name, result.holds, result.seed) for result in results] == [
        ("sphere", True, 3),
        ("false", False, 3),
    ]
    assert theorems.verify("sphere") and not results and not theorems.verify([])


@pytest.mark.parametrize(("name", "message"), [("spere", "Did you mean 'sphere'"), (3, "no theorem 3")])
def test_an_unknown_name_is_refused(name, message):
    with pytest.raises(GeomattnError, match=message):
        theorems.verify(name)
