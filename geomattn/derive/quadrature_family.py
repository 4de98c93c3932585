"""The derivation of a family that is known only by quadrature: the definitions, then numbers with errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import sympy

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import DIGITS, Definition, Label, Step, Table, rounded
from geomattn.derive.manifolds.letters import Notation
from geomattn.derive.manifolds.manifold_derivation import named, read_notation
from geomattn.derive.manifolds.sample_point import assignments, listed
from geomattn.errors import GeomattnError
from geomattn.families.family import Family, log_density_of


def derive_by_quadrature(
    family: Family,
    title: str | None,
    at: object,
    sections: str | Sequence[str] | None = None,
    notation: str = "matrix",
    letters: str | Sequence[str] | None = None,
) -> Derivation:
    read_notation(notation)  # there is no map, so the two notations read the same
    if at is None:
        raise GeomattnError("this family is known only by quadrature, so it needs a point. Pass at=.")
    density, point = log_density_of(family), dict(zip(family.coordinates, family.at(at).point))
    symbols = Notation(family.coordinates, map(str, family.parameters), letters)
    say, rows = symbols.say, []
    metric = family.estimate("metric", at)
    for index in combinations_with_replacement(range(family.dimension), 2):
        rows.append([symbols.component("g", index), *_shown(metric.value[index], metric.error[index])])
    rows.append([symbols.name("R"), *_shown(*family.estimate("scalar_curvature", at))])
    log = [Definition(symbols.name(r"\ell"), density.formula)] if density else []
    steps = [
        Step(
            say(
                r"The distribution $p$ depends on {x}, and has the log-density $\ell$.", x=listed(list(point))
            ),
            equations=log,
            heading="The family",
        ),
        Step(
            say("The metric is the covariance of the scores under $p$, and $R$ its scalar curvature."),
            formula=symbols.write(r"g_{ab} = \mathbb{E}\left[\partial_a \ell \; \partial_b \ell\right]"),
            heading="The Fisher-Rao metric",
        ),
        Step(
            say(
                "At {point}, quadrature gives the expectations, and finite differences their derivatives. "
                "The errors are estimates, not bounds, so nothing is proved.",
                point=assignments(point, family),
            ),
            table=Table(["Quantity", "Value", "Estimated error"], rows),
            heading="Numbers",
        ),
    ]
    title = "The curvature of a family of distributions" if title is None else title
    derivation = Derivation(title, list(map(named, steps)))
    return derivation if sections is None else derivation.only(sections)


def _shown(value: float, error: float) -> tuple[sympy.Expr | int, Label]:
    """The digits that the error leaves, and a power of ten above the error of those digits."""
    error = max(error, abs(value) * 10.0**-DIGITS, 1e-300)
    power = math.floor(math.log10(2 * error)) + 1
    digits = math.floor(math.log10(abs(value))) + 1 - power if value else 0
    return rounded(value, digits=digits + 1) if digits >= 0 else 0, Label(f"< 10^{{{power}}}")
