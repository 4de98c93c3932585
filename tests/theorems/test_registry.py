import importlib
import pkgutil
import re
from pathlib import Path

import pytest

from geomattn import GeomattnError, theorems

# Each theorem belongs under the weakest part of its statement.
LABELS = {
    "proved for all sizes": """affine hull controls depth depth-attention transport-flat
        gated-derivatives weak-gate temperature weights
        mobius-group mobius-classes mobius-circles mobius-determinant""",
    "proved for these sizes": """generic exponential-flat kl-hessian
        bilinear-score bilinear-indices bilinear-learned bilinear-head-form bilinear-mercer
        moments-derivatives moments-coskewness moments-gaussian moments-matrices
        mobius-rules mobius-chart mobius-sparsity mobius-cost mobius-readings
        transport-rope transport-sandwich transport-area transport-left transport-gating
        transport-readings""",
    "proved for its example": """hypothesis-needed rank-drop varying-covariance constant-gate collapsing-gate
        gate sphere robust dependent-keys proxy moments-xor moments-circle moments-anscombe
        mobius-slice transport-so4""",
}
EVIDENCE = {name: label for label, names in LABELS.items() for name in names.split()}


# The derivations' tests verify them at seed 0.
@pytest.mark.parametrize("name", theorems.names())
def test_every_theorem_holds_in_two_arithmetics(name):
    result = theorems.get(name).verify(seed=1)
    assert result.status == "proved", result
    assert result.residual is not None
    assert any(check.arithmetic != "float" and not check.cross_check for check in result.checks)
    assert result.evidence == EVIDENCE[name]


def test_the_manual_gives_those_labels():
    page = (Path(__file__).parents[2] / "docs" / "theorems.md").read_text(encoding="utf-8")
    rows = re.findall(
        r"^\| `([a-z-]+)` \|.*\| (all sizes|these sizes|its example)\b[^|]*\|$", page, re.MULTILINE
    )
    assert len(rows) == 14
    assert all(EVIDENCE[name] == f"proved for {extent}" for name, extent in rows)


@pytest.mark.parametrize("name", theorems.names())
def test_every_theorem_has_a_file_name_a_title_and_a_source(name):
    theorem = theorems.get(name)
    assert re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name)
    assert theorem.title and theorem.source


def test_no_theorem_is_left_out_or_hidden_by_another_of_its_name():
    modules = [
        importlib.import_module(x.name)
        for x in pkgutil.walk_packages(theorems.__path__, "geomattn.theorems.")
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
