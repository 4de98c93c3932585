"""A quantity as a person writes it: a short expression, and what its names stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Protocol

import numpy as np
import sympy

# The two sides of a displayed equation.
Line = tuple[sympy.Basic, sympy.Basic]


class Reading(Protocol):
    """What differs between a formula for all sizes and one at a fixed size."""

    def latex(self, line: Line) -> str:
        r"""Rows of an ``aligned`` block, each with one ``&``, and ``\\`` between them."""

    def text(self, line: Line) -> str:
        """The same in plain text."""

    def function(self, formula: Formula, parameters: object) -> Callable[[object], np.ndarray]:
        """The formula's own expression and definitions, as a function of points."""


class Formula:
    """A short expression with the definitions of its names. A notebook shows it typeset.

    Attributes
    ----------
    expression
        A SymPy expression. At a fixed size, a tensor is a SymPy array of them.
    definitions
        What each name stands for, in an order in which each uses only earlier ones.
    lines
        The equations that state the result, each a pair of SymPy objects.

    Examples
    --------
    >>> import geomattn as ga
    >>> W = ga.symbolic_array("W", "m d")
    >>> ga.general_manifold(lambda q: ga.ops.sigmoid(W @ q), "d").jacobian
    J[i, a] = s[i]*(1 - s[i])*W[i, a]
    where
      s[i] = sigmoid(sum_a(W[i, a]*q[a]))
    """

    def __init__(
        self,
        expression: sympy.Basic,
        lines: Sequence[Line],
        definitions: Mapping[sympy.Basic, sympy.Basic],
        reading: Reading,
    ) -> None:
        self.expression, self.lines = expression, tuple(lines)
        self._definitions, self._reading = dict(definitions), reading

    @property
    def definitions(self) -> Mapping[sympy.Basic, sympy.Basic]:
        """Each name, and what it stands for.

        >>> import geomattn as ga
        >>> dict(ga.general_manifold(ga.ops.exp, "d").output.definitions)
        {E[a]: exp(q[a])}
        """
        return MappingProxyType(self._definitions)

    def latex(self) -> str:
        r"""An ``aligned`` block: the result, and then the definitions.

        >>> import geomattn as ga
        >>> print(ga.general_manifold(lambda q: q * (q @ q), "d").output.latex())
        \begin{aligned}
        \mu_{a} &= u \, q_{a} \\
        & \text{where} \\
        u &= \sum_{a} q_{a}^{2}
        \end{aligned}
        """
        rows = [*map(self._reading.latex, self.lines)]
        if self._definitions:
            rows += [r"& \text{where}", *map(self._reading.latex, self._definitions.items())]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def lambdify(self, *, parameters: object = None) -> Callable[[object], np.ndarray]:
        """The formula as it is printed, in NumPy, as a function of points of shape ``(..., n)``.

        It is plain floating point. The manifold's own ``lambdify`` keeps the accuracy promise.

        >>> import geomattn as ga
        >>> ga.general_manifold(lambda q: q**3, "d").jacobian.lambdify(parameters={"d": 2})([1, 2])
        array([[ 3.,  0.],
               [ 0., 12.]])
        """
        return self._reading.function(self, parameters)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def __repr__(self) -> str:
        rows = [*map(self._reading.text, self.lines)]
        if self._definitions:
            rows += ["where", *(f"  {self._reading.text(line)}" for line in self._definitions.items())]
        return "\n".join(rows)
