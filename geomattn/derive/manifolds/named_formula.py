"""One quantity, or a tensor made from some, as a `Formula` in named weights, gates and repeated pieces."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy

from geomattn.derive.document_parts import Label
from geomattn.derive.manifolds.derivation_draft import (
    MOST_COORDINATES,
    SHORT,
    TooLong,
)
from geomattn.derive.manifolds.fixed_size import fixed_size_formula
from geomattn.derive.manifolds.named_expressions import Glossary, reading_order, size
from geomattn.derive.manifolds.unabridged import Unabridged
from geomattn.errors import GeomattnError, WorkLimitError, suggestion
from geomattn.exact.size import is_short
from geomattn.exact.work import READABLE_WORK
from geomattn.geometry.manifold import Manifold, from_setting, setting_of
from geomattn.geometry.quantity_table import QUANTITIES, find_quantity
from geomattn.geometry.setting import Setting
from geomattn.geometry.site import Site, site_of
from geomattn.geometry.symmetry import Index, Swaps, independent, no_symmetry
from geomattn.geometry.tensors.components import latex_name
from geomattn.geometry.tensors.evaluation import Evaluation
from geomattn.geometry.tensors.tensor import Tensor, as_field
from geomattn.indexed.formula import Formula

SHORT_CLOSED_FORM = 2 * SHORT
_OTHERS = {"volume_element": "determinant", "principal_curvatures": "second_fundamental_form"}


def named_formula(manifold: Manifold, name: str | Tensor) -> Formula:
    """What ``Manifold.formula`` gives."""
    setting = setting_of(manifold)
    if isinstance(name, Tensor):
        return _of_tensor(manifold, manifold.tensor(name))
    if not isinstance(name, str) or name not in (*QUANTITIES, *_OTHERS):
        raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, [*QUANTITIES, *_OTHERS])}")
    find_quantity(_OTHERS.get(name, name), setting)
    if name == "sectional_curvature":
        if manifold.dimension > 2:
            raise GeomattnError(
                "a sectional curvature needs a plane. Take M.formula('riemann_lowered') and "
                "M.formula('metric'), which give it for any plane."
            )
        name = "gaussian_curvature"
    closed = short_closed_form(manifold, name)
    with _within_bounds(name):
        draft = Unabridged(manifold, has_names=closed is None)
        values = draft.components(name) if closed is None else closed
    if name in QUANTITIES:
        quantity = QUANTITIES[name]
        shape, symmetry = quantity.shape(setting), quantity.symmetry
        lines = [(draft.label(name, index), value) for index, value in values.items() if value != 0]
        lines = lines or [(draft.in_indices(name), sympy.S.Zero)]
    else:
        shape, symmetry = (() if name == "volume_element" else (manifold.dimension,)), no_symmetry
        label = draft.notation.entry
        lines = [(label(r"\kappa", *i) if i else Label(r"\sqrt{|g|}"), x) for i, x in values.items()]
    return _formula(setting, draft.glossary, _whole(values, shape, symmetry), lines)


def _of_tensor(manifold: Manifold, tensor: Tensor) -> Formula:
    recipe = as_field(tensor, tensor.indices, site_of(manifold), "the tensor")
    evaluation = Evaluation(recipe, Site(_with_little_work(manifold)))
    setting, indices = evaluation.setting, list(independent(recipe.shape, recipe.swaps))
    values = None
    with contextlib.suppress(WorkLimitError):
        values = _if_short(dict(zip(indices, map(evaluation.components(), indices))))
    with _within_bounds("the tensor"):
        names = [x.name for x in (*setting.symbols, *setting.functions)]
        draft = Unabridged(manifold, has_names=values is None, taken=names)
        values = draft.follow(recipe, indices) if values is None else values
    lines = [(Label(latex_name(tensor, index)), value) for index, value in values.items() if value != 0]
    lines = lines or [(Label(latex_name(tensor, ())), sympy.S.Zero)]
    return _formula(setting, draft.glossary, _whole(values, recipe.shape, recipe.swaps), lines)


@contextlib.contextmanager
def _within_bounds(name: str) -> Iterator[None]:
    try:
        yield
    except (TooLong, WorkLimitError):
        raise WorkLimitError(
            f"{name} is too large to write out, even in named pieces. Use at, lambdify, or derivation, "
            f"which is in matrix notation. A formula takes up to {MOST_COORDINATES} coordinates, and a "
            "larger work_limit allows a longer one."
        ) from None


def short_closed_form(manifold: Manifold, name: str) -> dict[Index, sympy.Expr] | None:
    """A quantity's independent components, if they take little work and each is short."""
    setting = _with_little_work(manifold)
    values: dict[Index, sympy.Expr]
    try:
        result = getattr(from_setting(setting), name)
        if name == "principal_curvatures":
            values = {(a,): value for a, value in enumerate(result())}
        else:
            indices = QUANTITIES[_OTHERS.get(name, name)].independent(setting)
            values = {index: result[index] if index else result for index in indices}
    except WorkLimitError:
        return None
    return _if_short(values)


def _with_little_work(manifold: Manifold) -> Setting:
    setting = copy.copy(setting_of(manifold))
    setting.work_limit = min(setting.work_limit, READABLE_WORK)
    return setting


def _if_short(values: dict[Index, sympy.Expr]) -> dict[Index, sympy.Expr] | None:
    return values if all(is_short(x) and size(x) <= SHORT_CLOSED_FORM for x in values.values()) else None


def _whole(values: Mapping[Index, sympy.Expr], shape: tuple[int, ...], symmetry: Swaps) -> sympy.Basic:
    known = dict(values)
    entries = [symmetry.entry(index, known, values.__getitem__) for index in np.ndindex(shape)]
    return _array(entries, shape)


def _array(entries: Sequence[sympy.Expr], shape: tuple[int, ...]) -> sympy.Basic:
    return sympy.ImmutableDenseNDimArray(entries, shape) if shape else entries[0]


def _formula(
    setting: Setting, glossary: Glossary, whole: sympy.Basic, lines: Sequence[tuple[Label, sympy.Expr]]
) -> Formula:
    needed = reading_order(glossary.unshown(value for _, value in lines), glossary)
    return fixed_size_formula(setting, whole, lines, {label: glossary.meanings[label] for label in needed})
