"""Principal curvatures: the eigenvalues of g^ac ⟨II_cb, N⟩, for a unit normal N."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import cast

import mpmath
import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError
from geomattn.exact.elimination import Scalar
from geomattn.geometry.algebra import divide, is_zero
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.lambdify import Lambdified
from geomattn.geometry.point import ComputedNumber, Digits, PointSite
from geomattn.geometry.setting import Parameters
from geomattn.geometry.site import Site
from geomattn.geometry.sweep import Sweep, has_arrays
from geomattn.geometry.symmetry import Index, symmetric
from geomattn.geometry.tensors import fields
from geomattn.geometry.tensors.evaluation import Evaluation
from geomattn.geometry.tensors.recipes import Frame, Recipe
from geomattn.geometry.tensors.roots import eigenvalues, root_of_size
from geomattn.geometry.tensors.tensor import Tensor, from_recipe
from geomattn.program.constant import as_array

# The cross product of n vectors takes 2ⁿ minors.
MAX_HYPERSURFACE = 12
# Beside a curvature this many times as large, floats would lose a small one.
_SPREAD = 1e3


class _NormalForm(Recipe):
    """The form h_ab = ⟨II_ab, v⟩ of a normal v, with ``indices`` "ll"; or with none, ⟨v, v⟩."""

    def __init__(self, indices: str, form: Recipe, normal: Recipe | None) -> None:
        swaps = symmetric(*range(len(indices)))
        super().__init__(indices, form.shape[: len(indices)], swaps, [form, *([normal] if normal else [])])
        self._normal = normal

    def _form(self, frame: Frame) -> tuple[Callable[[int, int], Scalar], Scalar]:
        if self not in frame.known:
            given = self._normal
            normal = None if given is None else [frame.component(given, (i,)) for i in range(*given.shape)]
            frame.known[self] = cast(Embedding, frame.geometry).normal_form(normal)
        return frame.known[self]

    def component(self, frame: Frame, index: Index) -> Scalar:
        form, squared_length = self._form(frame)
        return form(*index) if index else squared_length


class _InOrthonormalFrame(_NormalForm):
    """h for the unit normal in an orthonormal basis: a symmetric matrix with the same eigenvalues."""

    def component(self, frame: Frame, index: Index) -> Scalar:
        form, squared_length = self._form(frame)
        if (self, "basis") not in frame.known:
            frame.known[self, "basis"] = _orthogonal_basis(frame)
        (x, x_squared), (y, y_squared) = (frame.known[self, "basis"][a] for a in index)
        value = frame.dot((x[a], frame.dot((y[b], form(a, b)) for b in y)) for a in x)
        square = x_squared * y_squared * squared_length
        if is_zero(square):
            raise ZeroDivisionError
        return divide(value, square.sqrt() if isinstance(square, arb) else square.apply("sqrt"))


def _orthogonal_basis(frame: Frame) -> list[tuple[dict[int, Scalar], Scalar]]:
    """Gram-Schmidt on the coordinate vectors: the components of each result, and its squared length."""
    g = frame.geometry.metric
    basis: list[tuple[dict[int, Scalar], Scalar]] = []
    for a in frame.geometry.axes:
        shares = [divide(frame.dot((x[b], g(a, b)) for b in x), squared) for x, squared in basis]
        vector = {
            b: -frame.dot((share, x.get(b, 0)) for share, (x, _) in zip(shares, basis)) for b in range(a)
        }
        vector[a] = 1
        basis.append((vector, frame.dot((entry, g(a, b)) for b, entry in vector.items())))
    return basis


class PrincipalCurvatures:
    """Principal curvatures that are not computed yet. They can be had ``at`` a point, or lambdified."""

    def __init__(self, site: Site, normal: Recipe | None) -> None:
        self._site, self._normal = site, normal

    @classmethod
    def read(cls, site: Site, normal: object) -> PrincipalCurvatures:
        try:
            n, _, outputs = fields.quantity(site, "second_fundamental_form").shape
        except GeomattnError:
            raise GeomattnError(
                "principal_curvatures belong to a map into a flat space. Use output_manifold with a constant "
                "covariance."
            ) from None
        if outputs <= n:
            raise GeomattnError(f"a map from {n} coordinates to {outputs} outputs has no normal direction.")
        if normal is None:
            if outputs > n + 1 or n > MAX_HYPERSURFACE:
                raise GeomattnError(
                    f"this map has {n} coordinates and {outputs} outputs, and a normal is chosen only for a "
                    f"hypersurface of up to {MAX_HYPERSURFACE} dimensions. Give one, as in "
                    "M.principal_curvatures(normal=M.quantity('mean_curvature'))."
                )
            return cls(site, None)
        if isinstance(normal, Tensor):
            if not normal._site.same_as(site):
                fields.require_field(normal._site, "place on another point or manifold")
            recipe = normal._recipe_on(site)
        else:
            recipe = fields.read_field(normal, "o", site, "normal")
        if recipe.shape != (outputs,):
            raise GeomattnError(
                f"normal has shape {recipe.shape}, but needs an entry for each of {outputs} outputs."
            )
        return cls(site, recipe)

    def _form(self, kind: type[_NormalForm], indices: str) -> Evaluation:
        form = fields.quantity(self._site, "second_fundamental_form")
        return Evaluation(kind(indices, form, self._normal), self._site)

    def at(self, point: object, parameters: Parameters = None) -> sympy.Tuple:
        """Their exact values at one point, without the closed form."""
        site = self._form(_NormalForm, "").site_at(point, parameters)
        return PrincipalCurvatures(site, self._normal).exact()

    def lambdify(
        self,
        *,
        parameters: Parameters = None,
        backend: str = "numpy",
        digits: int | None = None,
    ) -> Callable[[object], np.ndarray]:
        """A function from points ``(..., n)`` to curvatures ``(..., n)``, in ascending order."""
        fields.require_field(self._site, "function of points")
        if has_arrays(parameters):
            each = partial(self.lambdify, backend=backend, digits=digits)
            return Sweep(each, parameters, self._site.setting.coordinates)
        evaluation = self._form(_InOrthonormalFrame, "ll").given(parameters)
        evaluation.require_regular()
        return _Eigenvalues(evaluation, backend, digits)

    def __repr__(self) -> str:
        return "<principal curvatures, not yet computed: call at or lambdify>"

    def exact(self) -> sympy.Tuple:
        """Their formulas."""
        setting, point = self._site.setting, self._site.point
        normal = self._form(_NormalForm, "")
        squared = normal.components()(())
        if squared == 0:
            raise GeomattnError(
                "normal is zero or tangent to the image, so it gives no side. Choose another."
            )
        operator = from_recipe(self._form(_NormalForm, "ll").recipe, self._site).raised(0).tolist()
        is_numeric = point is not None and not PointSite(normal.setting, point).unknowns
        has_formula = not any(entry.has(ComputedNumber) for row in operator for entry in row)
        try:
            length = root_of_size(squared, setting.domain.sign, is_positive=True)
            values = eigenvalues(operator, length, setting.domain.sign) if has_formula else None
        except OverflowError:  # SymPy overflows on some roots of numbers past 1e308.
            values = None
        if values is not None:
            return sympy.Tuple(*(sorted(values, key=lambda x: x.evalf(50)) if is_numeric else values))
        if point is None or not is_numeric:
            raise GeomattnError(
                "the principal curvatures are roots of a polynomial that does not split into quadratics, or "
                "is too long to try. Use M.at(point) with numbers, or M.lambdify('principal_curvatures')."
            )
        numbers = _Eigenvalues(self._form(_InOrthonormalFrame, "ll"), "mpmath", None)
        digits = Digits(partial(numbers.precisely, point))
        return sympy.Tuple(*(ComputedNumber(digits, a) for a in range(setting.dimension)))


class _Eigenvalues:
    """The principal curvatures as a function of arrays of points."""

    def __init__(self, evaluation: Evaluation, backend: str, digits: int | None) -> None:
        self._setting = evaluation.setting
        self._quantity = replace(evaluation.quantity, curvature_units=1)
        self._matrices = Lambdified(self._setting, self._quantity, None, backend, digits)
        self._backend, self._digits = backend, digits

    def __call__(self, points: object) -> np.ndarray:
        n = self._setting.dimension
        matrices = self._matrices(points)
        rows, flat = as_array(points, "points").astype(object).reshape(-1, n), matrices.reshape(-1, n, n)
        regular = (flat == flat).all(axis=(1, 2))
        if self._backend == "mpmath":
            values, doubtful = np.full(rows.shape, mpmath.nan, dtype=object), regular
        else:
            values, finite = np.full(rows.shape, np.nan), np.isfinite(flat).all(axis=(1, 2))
            values[finite] = np.linalg.eigvalsh(flat[finite])
            sizes = np.abs(values)
            doubtful = regular & ~(sizes.max(axis=1) <= _SPREAD * np.maximum(sizes.min(axis=1), 1))
        for row in np.flatnonzero(doubtful):
            values[row] = self.precisely(rows[row], self._digits or max(17, mpmath.mp.dps))
        return values.reshape(matrices.shape[:-1])

    def precisely(self, point: Iterable[object], digits: int) -> list[mpmath.mpf]:
        """With so many digits more that the largest curvature does not swamp the smallest."""
        extra, needed = -1, 10
        while extra < needed:
            extra = needed
            matrix = Lambdified(self._setting, self._quantity, None, "mpmath", digits + extra)(list(point))
            with mpmath.workdps(digits + extra):
                values = sorted(mpmath.eigsy(mpmath.matrix(matrix.tolist()), eigvals_only=True))
                needed = 5 + math.ceil(mpmath.log10(max(1, *map(abs, values))))
        return values
