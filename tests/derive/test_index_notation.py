"""The lines of a map in index notation, and their derivatives, evaluate to what the function gives."""

import numpy as np
import pytest

import geomattn as ga
from geomattn.derive.matrices import indices, terms
from geomattn.derive.matrices.description import Description
from geomattn.program.tracing import trace
from tests import cases
from tests.derive.index_reader import Stacked, follow
from tests.derive.test_matrix_notation import MAPS, random_map

POINT = np.array([0.3, -0.7, 0.9, 0.2])
DIRECTIONS = {"a": 0, "b": 3}


def faults(function, point=POINT):
    """The derivatives at which the printed lines differ from difference quotients, and how many were read."""
    description = Description(trace(function, (4,)), r"\mu", in_indices=True)
    if not description.lines or description.lines.unexplained or description.depth:
        raise Stacked
    values = {name.tex(): array.astype(float) for name, array in description.lines.constants.items()}
    values["x"] = point

    def quotient(x, by):
        if not by:
            return np.ravel(function(x))
        step = 1e-4 * np.eye(4)[DIRECTIONS[by[0]]]
        return (quotient(x + step, by[1:]) - quotient(x - step, by[1:])) / 2e-4

    wrong, read = [], 0
    for by in ("", "a", "b", "ab"):
        names = description.lines.names
        if by and not (description.derivatives(1) and description.derivatives(len(by))):
            break
        for letter in by:
            names = [terms.slope(name, letter) for name in names]
        if not isinstance(names[-1], terms.Name):
            break
        names = [name for name in names if isinstance(name, terms.Name)]
        lines = [indices.line(name, name.meaning) for name in names]
        assert by == "b" or lines == (description.derivatives(len(by)) if by else description.formulas)
        # As an index that is summed over, a letter hides the direction of that name.
        printed, expected = follow(lines, values, DIRECTIONS, [x.size for x in names]), quotient(point, by)
        wrong += [by] * (not abs(printed.ravel() - expected).max() < 1e-4 * max(1, abs(expected).max()))
        read += 1
    return wrong, read


@pytest.mark.parametrize(
    "name",
    ["head", "gated head", "one gate", "layer norm", "two layers", "by columns", "perceptron", "log-softmax"],
)
def test_the_lines_and_their_derivatives_are_true(name):
    function, order = MAPS[name]
    wrong, read = faults(function)
    assert wrong == [] and read > order


def test_random_maps_are_written_truly():
    found, generator = [], np.random.default_rng(2)
    for _ in range(80):
        try:
            found.append(faults(random_map(generator), generator.normal(size=4) / 2)[0])
        except Stacked:
            continue
    assert len(found) > 35 and not any(found)


def test_a_planted_fault_is_caught(monkeypatch):
    monkeypatch.setattr(indices._Entry, "bracketed", lambda self, least: self.tex)
    assert faults(MAPS["gated head"][0])[0]


def test_a_head_is_written_as_a_person_would():
    manifold = ga.output_manifold(ga.Head(cases.K3, cases.V3, scale=1), "u v")
    steps = manifold.derivation(notation="index", sections="map").steps
    assert steps[0].formula == (
        r"z_{j} = \sum_{b} \mathbf{K}_{j b} \, x_{b}",
        r"a_{j} = \frac{\exp\left(z_{j}\right)}{\sum_{k} \exp\left(z_{k}\right)}",
        r"\mu_{i} = \sum_{j} \mathbf{V}_{j i} \, a_{j}",
    )
