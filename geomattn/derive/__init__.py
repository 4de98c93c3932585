r"""Derivations as data, and their LaTeX, Markdown and PDF.

A `Derivation` is a title and a sequence of `Step`. A step is a sentence, a general formula in LaTeX, and
the computed instances of that formula: `Definition` gives a name to an expression, `Equation` states a
relation, and `Table` holds numbers. Instances are SymPy objects, so `recheck` can evaluate each of them.

Examples
--------
>>> import sympy as sp
>>> x, s = sp.Symbol("x"), Label("s")
>>> gate = Step(
...     prose("Write $s$ for the gate on {x}.", x=x),  # a plain string would be all text
...     equations=[Definition(s, 1 / (1 + sp.exp(-x)))],
...     heading="The gate",
... )
>>> slope = Step(
...     "Its slope is a polynomial in the gate.",
...     formula=r"\sigma' = \sigma (1 - \sigma)",
...     equations=[
...         Equation(sp.Derivative(s, x), s * (1 - s)),
...         Equation(s, sp.Rational(1, 2), at={x: 0}),
...         Equation(s, 1, relation="<"),
...     ],
...     table=Table(["instances", "largest residual"], [[20, residual_bound(3e-16, 1e-9)]]),
... )
>>> derivation = Derivation("50% of a gate", [gate]).append(slope)
>>> [reading.holds for reading in recheck(derivation)]
[True, True, True]
>>> print(derivation.markdown().splitlines()[0])
# 50% of a gate

Steps are plain values, so one derivation can embed another's: ``Derivation(title, [first, *other.steps])``.
A later `Definition` of a name replaces an earlier one.
"""

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import (
    Definition,
    Equation,
    Label,
    Step,
    Table,
    prose,
    residual_bound,
    rounded,
)
from geomattn.derive.manifolds.manifold_derivation import derive_manifold
from geomattn.derive.rechecking import Reading, recheck

__all__ = [
    "Definition",
    "Derivation",
    "Equation",
    "Label",
    "Reading",
    "Step",
    "Table",
    "derive_manifold",
    "prose",
    "recheck",
    "residual_bound",
    "rounded",
]
