"""An identity for all sizes as a check: what came of it, how far it reaches, and what it leaves out."""

from __future__ import annotations

from collections.abc import Iterator

import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed.atoms import Applied, Given, Inverse, Part, inside
from geomattn.indexed.identity import Claim, Identity, read_claim
from geomattn.indexed.terms import Atom, Scalar
from geomattn.indexed.weights import Weight
from geomattn.theorems.relations import Finding, refutation
from geomattn.theorems.result import ALL_SIZES, EXAMPLE, listed

SINGULAR = "a matrix to invert is singular"
_POSITIVE = ("exp", "sigmoid", "cosh", "softplus")
_SMOOTH = (*_POSITIVE, "sin", "cos", "sinh", "tanh", "atan", "asinh", "erf", "erfc", "expm1")


def finding(result: Identity) -> Finding:
    if result.status != "refuted":
        return Finding(bool(result), "" if result else result.reason)
    entry = {"the entry": list(result.entry)} if result.entry else {}
    return refutation(
        {**entry, **result.sizes, **result.values}, f"a difference of {result.difference:.6g}", 0
    )


def reach(claim: Claim) -> str:
    """All sizes, unless the claim fixes a size or a value."""
    unknowns = claim.unknowns
    constants = (x for x in _atoms(claim) if isinstance(x, Given) and x.entries is not None)
    if not unknowns.open or unknowns.entries or any(constants) or unknowns.numbers.keys() - {*unknowns.sizes}:
        return EXAMPLE
    shapes = {name: tuple(map(unknowns.value, x.shape)) for name, x in unknowns.arrays.items()}
    fixed = {name: shape for name, shape in shapes.items() if any(x.is_number and x > 1 for x in shape)}
    sizes = listed({name: str(unknowns.numbers[name]) for name in unknowns.sizes if name in unknowns.numbers})
    return sizes or ", ".join(f"{name} of shape {shape}" for name, shape in fixed.items()) or ALL_SIZES


def left_out(claim: Claim) -> Iterator[str]:
    atoms = _atoms(claim)
    if any(isinstance(x, Inverse) for x in atoms):
        yield SINGULAR
    sums = [*(side.terms for side in claim.sides), *(piece for x in atoms for piece in x.pieces)]
    # What stands under a root or a fraction's line.
    bases = {f.atom for terms in sums for x, _ in terms for f in x if f.power < 0 or f.power.denominator > 1}
    is_rough = any(isinstance(x, Applied) and x.name not in _SMOOTH for x in atoms)
    if is_rough or not all(_is_positive(x, claim) for x in bases):
        yield "a side is not real and smooth"


def _atoms(claim: Claim) -> set[Atom]:
    return inside(x.terms for x in (*claim.sides, claim.difference))


def _is_positive(atom: Atom, claim: Claim) -> bool:
    if isinstance(atom, Part):
        return _is_positive(atom.source, claim)
    if isinstance(atom, Scalar):
        sizes = {sympy.Symbol(x): sympy.Symbol(x, positive=True) for x in claim.unknowns.sizes}
        return bool(atom.value.xreplace(sizes).is_positive)
    return isinstance(atom, Weight) or (isinstance(atom, Applied) and atom.name in _POSITIVE)


def matrix_equation(left: sympy.MatrixExpr, right: sympy.MatrixExpr) -> Finding:
    """Whether matrices of symbolic shape agree, wherever their inverses exist."""
    if (left - right).doit().expand().doit().is_ZeroMatrix:  # also with what index notation has no rule for
        return Finding(True)
    try:
        result = read_claim(left, right).decided()
    except GeomattnError as error:
        return Finding(False, f"it could not be decided: {error}")
    if result.status != "refuted":
        return finding(result)
    sides, values = sympy.Tuple(left, right), {**result.sizes, **result.values}
    point = {x: sympy.S(values[x.name]) for x in sides.atoms(sympy.Symbol) if x.name in values}
    for matrix in sides.atoms(sympy.MatrixSymbol):
        shape = sympy.Tuple(*matrix.shape).xreplace(
            {x: values[x.name] for x in sympy.Tuple(*matrix.shape).free_symbols}
        )
        point[matrix] = sympy.ImmutableMatrix(*shape, sympy.flatten(values[matrix.name]))
    got, expected = (side.xreplace(point).doit().as_explicit().tolist() for side in sides)
    return refutation(values, got, expected)
