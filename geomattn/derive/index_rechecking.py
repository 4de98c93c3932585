"""Equations for all sizes, read at random sizes against the manifold of those sizes."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Mapping
from dataclasses import replace

import mpmath
import numpy as np
import sympy

from geomattn.derive.index_equation import IndexEquation, name_given, names_used
from geomattn.derive.reference import REFERENCE_DIGITS, in_balls
from geomattn.errors import GeomattnError
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.geometry.manifold import Manifold
from geomattn.indexed.evaluation import evaluate
from geomattn.indexed.unknowns import plain
from geomattn.numeric.balls import Balls, precision
from geomattn.program.constant import Constant

Entries = tuple[sympy.Expr, ...] | None

_BITS, _DIGITS = 400, 100
_STEP = sympy.Rational(1, 10**18)
_DRAWS = 4
_WORST_CONDITION = 1e9
_UNDEFINED, _SINGULAR, _REGULAR = range(3)
_WITHOUT_INVERSE = ("output", "jacobian", "second_derivative", "metric", "christoffel_first_kind")


class Trial:
    """Sizes, values and a point. It takes the first of a few draws at which the metric has an inverse."""

    def __init__(self, setting: GeneralSetting, given: Mapping[str, object], seed: int) -> None:
        own = {name: value for name, value in given.items() if name in setting.unknowns.names}
        self.setting = replace(setting, unknowns=setting.unknowns.given(own))
        self.arrays: dict[sympy.Basic, np.ndarray] = {}
        self.references: dict[str, np.ndarray | None] = {}
        # The first draw of the highest grade.
        grades: list[int] = []
        while len(grades) < _DRAWS and _REGULAR not in grades:
            self._draw(seed, len(grades))
            grades.append(self._grade())
        self.grade = max(grades)
        self._draw(seed, grades.index(self.grade))

    def _grade(self) -> int:
        """From floats: balls would spend long on a singular metric."""
        setting, point = replace(self.setting, unknowns=self.values), np.array(self.point, dtype=float)
        with contextlib.suppress(GeomattnError), warnings.catch_warnings(action="ignore"):
            output = replace(setting, of_weights=False).instance().lambdify("output")(point)
            metric = setting.instance().lambdify("metric")(point)
            if np.isfinite(output).all() and np.isfinite(metric).all():
                return _REGULAR if np.linalg.cond(metric) < _WORST_CONDITION else _SINGULAR
        return _UNDEFINED

    def _draw(self, seed: int, attempt: int) -> None:
        setting, draw = self.setting, random.Random(f"{seed} {attempt}")
        unknowns, coordinates = setting.unknowns, {x.name for x in plain(setting.point.shape[0]).free_symbols}
        # A metric has an inverse only with more outputs and keys than coordinates.
        least = 2 + seed % 2
        sizes = {
            name: least if name in coordinates else least + draw.randint(2, 3) + attempt
            for name in unknowns.sizes
            if name in unknowns.open
        }
        # Roots and logarithms may need positive values.
        self.values = setting.drawn(sizes, draw, all_positive=bool(attempt % 2))
        count = int(self.values.value(setting.point.shape[0]))
        self.point = [sympy.Rational(draw.randrange(150, 850), 997 * count) for _ in range(count)]

    def reference(self, name: str) -> np.ndarray | None:
        """From the engine for fixed sizes. None if it has no value there."""
        if self.grade < (_SINGULAR if name in _WITHOUT_INVERSE else _REGULAR):
            return None
        if name not in self.references:
            self.references[name] = None
            with contextlib.suppress(GeomattnError), mpmath.workdps(_DIGITS):
                entries = self._measured(name)
                self.references[name] = entries if all(map(mpmath.isfinite, entries.flat)) else None
        return self.references[name]

    def _measured(self, name: str) -> np.ndarray:
        def at(manifold: Manifold, name: str, point: np.ndarray, digits: int) -> np.ndarray:
            return in_balls(manifold, name, dict(zip(manifold.coordinates, point)), {}, digits=digits)

        setting, point = replace(self.setting, unknowns=self.values), np.array(self.point)
        if name in ("output", "jacobian", "second_derivative"):
            setting = replace(setting, of_weights=False)
        manifold = setting.instance()
        if name != "second_derivative":
            return at(manifold, name, point, REFERENCE_DIGITS)
        steps = np.eye(len(point), dtype=int) * _STEP
        ahead, behind = ([at(manifold, "jacobian", point + x * h, 64) for h in steps] for x in (1, -1))
        return (np.stack(ahead, -1) - np.stack(behind, -1)) * (_STEP.q // 2)

    def read(self, equation: IndexEquation) -> tuple[Entries, Entries]:
        """The quantity that it gives, and its right side as it is printed."""
        known = {str(x).rpartition("/")[0]: self.arrays[x] for x in names_used(equation) if x in self.arrays}
        missing = {str(x).rpartition("/")[0] for x in names_used(equation)} - {*known, *self.values.names}
        rights = None
        with precision(_BITS), contextlib.suppress(ZeroDivisionError):
            known[self.setting.point.name] = Balls().constant(Constant([self.point], "the point"))
            indices = {x.name for x in equation.right.atoms(sympy.Symbol) if x.is_integer}
            if missing <= {*known, *indices}:
                line = (equation.left, equation.right), equation.sizes
                balls = self.arrays[name_given(equation)] = evaluate([line], self.values, Balls(), known)
                if all(ball.is_finite() for ball in balls.flat):
                    rights = tuple(
                        sympy.Float(x.mid().str(_DIGITS, radius=False), _DIGITS) for x in balls.flat
                    )
        lefts = self.reference(equation.gives) if equation.gives else None
        return None if lefts is None else tuple(sympy.Float(x, _DIGITS) for x in lefts.flat), rights

    @property
    def place(self) -> dict[sympy.Symbol, sympy.Expr]:
        """All that was drawn."""
        values = {name: sympy.Array(x.exact.tolist()) for name, x in self.values.entries.items()}
        values |= {**self.values.numbers, self.setting.point.name: sympy.Array(self.point)}
        return {sympy.Symbol(name): value for name, value in values.items()}
