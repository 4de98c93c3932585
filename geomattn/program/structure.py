"""Upper bounds on a map's rank and on the affine hull of its image, read from its program.

They use only what each primitive does, and the exact ranks of constant matrices. So they hold at every
point and between any kinks, and cost no algebra at any size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import sympy

from geomattn.exact.substitution import substituted_if_small
from geomattn.program.constant import Constant, object_array
from geomattn.program.recognition import lines_up, reduction_of, unshaped
from geomattn.program.steps import Parameters, Primitive, Program, Step

T = TypeVar("T")

_LINEAR = (Primitive.MOVE, Primitive.ADD, Primitive.NEGATE, Primitive.SUM, Primitive.BOUNDED)
_ENTRYWISE = (
    *(Primitive.ADD, Primitive.NEGATE, Primitive.MULTIPLY, Primitive.DIVIDE, Primitive.POWER),
    *(Primitive.FUNCTION, Primitive.WHERE, Primitive.MAXIMUM),
)
# Past this many entries, the exact rank of several matrices side by side is not worth its cost.
_LARGEST_JOINT_MATRIX = 2**15
# Past this many, an array counts as its own source, so that a deep residual stream costs linear time.
_MOST_SOURCES = 256


@dataclass(frozen=True)
class _Image:
    """What is known of the values that one array takes as the input varies.

    Attributes
    ----------
    hull, span
        Bounds on the dimensions of their affine hull and of their linear span. A hull of 0 is a constant.
    row_sum
        What the entries along the last axis always add up to, if the same for every row.
    rows_within
        A matrix whose rows span every row of the array.
    sources
        Steps of which the array is an affine function.
    """

    hull: int
    span: int
    row_sum: sympy.Expr | None = None
    rows_within: Constant | None = None
    sources: frozenset[Step] = frozenset()


class Structure:
    """The bounds of one program, for given values of some of its parameters."""

    def __init__(self, program: Program, parameters: Parameters) -> None:
        self.program, self.parameters = program, parameters
        self._ranks: dict[tuple[Constant, bool], int] = {}
        self.images: dict[Step, _Image] = {}
        for step in program.steps:
            self.images[step] = self._image(step)

    @property
    def hull(self) -> int:
        """A bound on the dimension of the affine hull of the outputs."""
        return self.images[self.program.output].hull

    @property
    def sums_to_one(self) -> bool:
        return (
            self.images[unshaped(self.program.output)].row_sum == 1
            and self._rows(unshaped(self.program.output)) == 1
        )

    def before_activation(self) -> Step | None:
        """z, if the output is an affine function of f(z), where f treats each entry of z by itself."""
        activation, found = self.program.output, None
        while activation not in self.images[activation].sources:
            if len(varying := [x for x in activation.operands if self.images[x].hull]) != 1:
                break
            (activation,) = varying
        reached = {activation}
        for step in reversed(self.program.steps):
            if step in reached:
                if step.shape != activation.shape or not _is_entrywise(step):
                    break
                reached = reached - {step} | {x for x in step.operands if self.images[x].hull}
                found = next(iter(reached)) if len(reached) == 1 else found
        return found if found is not None and found.shape == activation.shape else None

    def rank(self, enough: int = 0) -> int:
        """A bound on the rank of the Jacobian: the narrowest set of steps that all of the input must pass."""
        if self.hull <= enough:
            return self.hull
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import maximum_flow

        steps, wide = self.program.steps, self.hull
        # Each step is two vertices, joined by an edge as wide as the step. The last vertex feeds the input.
        entrance = {step: 2 * place for place, step in enumerate(steps)}
        edges = {(entrance[step], entrance[step] + 1): min(wide, self._width(step)) for step in steps}
        edges |= {(entrance[x] + 1, entrance[step]): wide for step in steps for x in step.operands}
        edges |= {(2 * len(steps), entrance[x]): wide for x in steps if x.primitive is Primitive.INPUT}
        ends = tuple(np.array(list(edges), dtype=np.int32).T)
        graph = csr_array((np.int32(list(edges.values())), ends), shape=(2 * len(steps) + 1,) * 2)  # type: ignore[arg-type]
        return int(maximum_flow(graph, 2 * len(steps), entrance[steps[-1]] + 1).flow_value)

    # Forwards: the values that each step takes

    def _image(self, step: Step) -> _Image:
        size, operands = math.prod(step.shape), [self.images[x] for x in step.operands]
        varying = [image for image in operands if image.hull]
        image = _RULES.get(step.primitive, Structure._anything)(self, step, operands)
        hull, span = min(image.hull, size), min(image.span, size)
        if step.primitive is not Primitive.INPUT and not varying:
            hull = 0
        if image.row_sum is not None:
            hull = min(hull, size - self._rows(step))
            span = min(span, size - self._rows(step)) if image.row_sum == 0 else span
        if image.rows_within is not None:
            span = min(span, self._rows(step) * self._rank(image.rows_within))
        if image.row_sum is not None and image.row_sum.is_nonzero:
            hull = min(hull, max(span - 1, 0))  # the hull misses the origin
        sources = frozenset[Step]().union(*(image.sources for image in varying))
        is_affine = step.primitive in _LINEAR or (len(varying) == 1 and self._is_scaling(step))
        through_sources = sum(self.images[x].hull for x in sources) if is_affine else math.inf
        hull = int(min(hull, span, through_sources))
        sources = sources if is_affine and len(sources) <= _MOST_SOURCES else frozenset([step])
        return replace(image, hull=hull, span=min(span, hull + 1), sources=sources)

    def _is_scaling(self, step: Step) -> bool:
        if step.primitive is Primitive.DIVIDE:
            return not self.images[step.operands[1]].hull
        return step.primitive in (Primitive.MULTIPLY, Primitive.MATMUL)

    def _rows(self, step: Step) -> int:
        return math.prod(step.shape[:-1])

    def _rank(self, matrix: Constant, *, affine: bool = False) -> int:
        if (matrix, affine) not in self._ranks:
            self._ranks[matrix, affine] = (
                matrix.rank_bound(self.parameters, affine=affine) if len(matrix) else 0
            )
        return self._ranks[matrix, affine]

    def _anything(self, step: Step, operands: Sequence[_Image]) -> _Image:
        return _Image(math.prod(step.shape), math.prod(step.shape))

    def _constant(self, step: Step, operands: Sequence[_Image]) -> _Image:
        entries = step.option.entries
        if not step.option.is_rational:
            entries = object_array(
                (substituted_if_small(x, self.parameters) for x in entries.flat), entries.shape
            )
        return _Image(0, int((entries != 0).any()))

    def _move(self, step: Step, operands: Sequence[_Image]) -> _Image:
        image = _Image(sum(x.hull for x in operands), sum(x.span for x in operands))
        if step.shape and _keeps_rows(step):
            sums, matrices = ({getattr(x, name) for x in operands} for name in ("row_sum", "rows_within"))
            return replace(image, row_sum=_only(sums), rows_within=_only(matrices))
        return image

    def _add(self, step: Step, operands: Sequence[_Image]) -> _Image:
        left, right = operands
        image = _Image(left.hull + right.hull, left.span + right.span)
        if _is_centring(step):
            return replace(image, row_sum=sympy.S.Zero)
        if any(x.shape[-1:] != step.shape[-1:] for x in step.operands):
            return image
        row_sum = None if left.row_sum is None or right.row_sum is None else left.row_sum + right.row_sum
        return replace(image, row_sum=row_sum, rows_within=_only({left.rows_within, right.rows_within}))

    def _negate(self, step: Step, operands: Sequence[_Image]) -> _Image:
        (x,) = operands
        return replace(x, row_sum=None if x.row_sum is None else -x.row_sum)

    def _product(self, step: Step, operands: Sequence[_Image]) -> _Image:
        """A product is linear in each factor, and a quotient in its numerator."""
        (x, factor), (left, right) = step.operands, operands
        if step.primitive is Primitive.DIVIDE:
            last = len(x.shape) - 1
            if reduction_of(factor, Primitive.SUM) == (x, last) and lines_up(factor.shape, x.shape, last):
                return _Image(left.span * self._rows(x), left.span * self._rows(x), sympy.S.One)
            right = _Image(*(math.prod(factor.shape),) * 2) if right.hull else _Image(0, 1)
        elif x.shape[-1:] in ((), (1,)):
            x, factor, left, right = factor, x, right, left
        image = _bilinear(left, right)
        if factor.shape[-1:] not in ((), (1,)):
            return image
        row_sum, number = left.row_sum if left.row_sum == 0 else None, constant_of(factor)
        if left.row_sum and step.primitive is Primitive.MULTIPLY and number is not None and not number.ndim:
            row_sum = left.row_sum * substituted_if_small(number.exact.item(), self.parameters)
        return replace(image, row_sum=row_sum, rows_within=left.rows_within)

    def _matmul(self, step: Step, operands: Sequence[_Image]) -> _Image:
        (left, right), (x, y) = operands, step.operands
        image = _bilinear(left, right)
        if not image.span:
            return image
        if len(y.shape) > 1 and right.rows_within is not None:
            image = replace(image, rows_within=right.rows_within)
        if not right.hull and len(y.shape) == 2:
            return self._through(image, left, y, self._rows(step), transposed=False)
        if not left.hull and len(x.shape) == 2:
            if len(y.shape) == 1:
                return self._through(image, right, x, 1, transposed=True)
            columns = math.prod(step.shape) // step.shape[-2]
            return replace(image, span=min(image.span, columns * self._constant_rank(x)))
        return image

    def _through(self, image: _Image, rows: _Image, factor: Step, count: int, *, transposed: bool) -> _Image:
        """So many rows, each times one constant matrix."""
        if (matrix := constant_of(factor)) is None:
            return replace(image, span=min(image.span, count * self._constant_rank(factor)))
        matrix = matrix.T if transposed else matrix
        hull = min(image.hull, count * self._rank(matrix, affine=rows.row_sum is not None))
        return replace(image, hull=hull, rows_within=matrix)

    def _constant_rank(self, step: Step) -> int:
        if (matrix := constant_of(step)) is not None:
            return self._rank(matrix)
        if step.primitive is Primitive.MOVE and step.option.kind == "transpose":
            return self._constant_rank(step.operands[0])
        within = self.images[step].rows_within
        return min(*step.shape, *([] if within is None else [self._rank(within)]))

    def _sum(self, step: Step, operands: Sequence[_Image]) -> _Image:
        (x,) = operands
        if step.option == len(step.shape):
            return _Image(x.hull if x.row_sum is None else 0, x.span)
        return _Image(x.hull, x.span, rows_within=x.rows_within)

    def _softmax(self, step: Step, operands: Sequence[_Image]) -> _Image:
        axis, mask = step.option
        attended = math.prod(step.shape) if mask is None else int(mask.sum())
        hull = attended - math.prod(step.shape) // step.shape[axis]
        return _Image(hull, attended, sympy.S.One if axis == len(step.shape) - 1 else None)

    def _where(self, step: Step, operands: Sequence[_Image]) -> _Image:
        condition, *branches = operands
        if condition.hull:
            return self._anything(step, operands)
        return _Image(sum(x.hull for x in branches), sum(x.span for x in branches))

    def _bounded(self, step: Step, operands: Sequence[_Image]) -> _Image:
        (x,), stated = operands, step.option.hull and step.option.hull(self.parameters)
        return x if stated is None else replace(x, hull=min(x.hull, stated))

    # Backwards: how much of each step its users see

    def _width(self, step: Step) -> int:
        bounds: list[int | None] = [self.images[step].hull]
        if step.primitive is Primitive.BOUNDED and step.option.rank:
            bounds.append(step.option.rank(self.parameters))
        if bounds[0] and step.shape and self._rows(step) == 1 and step is not self.program.output:
            bounds.append(self._seen_through_matrices(step))
        return min(bound for bound in bounds if bound is not None)

    def _readers(self, step: Step) -> Iterator[tuple[Step, Step | None]]:
        """Each step that reads the array, or a constant multiple or shift of it, and what it reads."""
        waiting = [step]
        while waiting:
            if (read := waiting.pop()) is self.program.output:
                yield read, None
            for user in self.program.users[read]:
                if self._only_scales_or_shifts(user, read):
                    waiting.append(user)
                elif self.images[user].hull:
                    yield read, user

    def _only_scales_or_shifts(self, user: Step, read: Step) -> bool:
        others = [x for x in user.operands if x is not read]
        is_fixed = len(others) == len(user.operands) - 1 and not any(self.images[x].hull for x in others)
        passes = user.primitive in (Primitive.ADD, Primitive.NEGATE) or (
            user.primitive in (Primitive.MULTIPLY, Primitive.DIVIDE)
            and self._is_scaling(user)
            and not any(x.shape for x in others)
        )
        return is_fixed and passes and user.shape == read.shape

    def _seen_through_matrices(self, step: Step) -> int | None:
        """The rank of all the matrices that a vector is multiplied by, if nothing else reads it."""
        blocks: list[tuple[Constant, bool]] = []
        for vector, user in self._readers(step):
            if user is None or user.primitive is not Primitive.MATMUL:
                return None
            is_left = user.operands[0] is vector
            matrix = constant_of(user.operands[is_left])
            if matrix is None or matrix.ndim != 2 or not (is_left or len(vector.shape) == 1):
                return None
            # A softmax sees only differences of its logits.
            is_affine = all(
                reader and reader.primitive is Primitive.SOFTMAX and reader.option.axis == len(user.shape) - 1
                for _, reader in self._readers(user)
            )
            blocks.append((matrix.T if is_left else matrix, is_affine))
        apart = sum(self._rank(rows, affine=is_affine) for rows, is_affine in blocks)
        if len(blocks) < 2 or sum(rows.entries.size for rows, _ in blocks) > _LARGEST_JOINT_MATRIX:
            return apart
        joint = [rows.exact[1:] - rows.exact[0] if is_affine else rows.exact for rows, is_affine in blocks]
        return min(apart, self._rank(Constant(np.concatenate(joint), "the matrices")))


def constant_of(step: Step) -> Constant | None:
    return step.option if step.primitive is Primitive.CONSTANT else None


def _is_entrywise(step: Step) -> bool:
    if step.primitive is not Primitive.FORMULAS:
        return step.primitive in _ENTRYWISE
    coordinates = step.option.coordinates
    used = [entry.free_symbols.intersection(coordinates) for entry in step.option.expressions.flat]
    return all(len(each) == 1 for each in used) and len(set().union(*used)) == len(used)


def _bilinear(left: _Image, right: _Image) -> _Image:
    span = left.span * right.span
    return _Image(span if left.hull and right.hull else min(span, left.hull + right.hull), span)


def _only(options: set[T]) -> T | None:
    return options.pop() if len(options) == 1 else None


def _keeps_rows(step: Step) -> bool:
    """Whether each row of a move, along the last axis, is a whole row of an operand."""
    move, before = step.option, step.operands[0].shape
    if before[-1:] != step.shape[-1:]:
        return False
    if move.kind in ("concatenate", "stack"):
        return move.argument < len(step.shape) - 1
    if move.kind == "index" and not move.keeps_order:
        columns = np.broadcast_to(np.arange(before[-1]), before)
        rows = np.broadcast_to(np.arange(math.prod(before[:-1])).reshape(*before[:-1], 1), before)
        return bool(
            (move(columns) == np.arange(before[-1])).all() and (move(rows) == move(rows)[..., :1]).all()
        )
    return move.kind != "transpose" or move.argument[-1] == len(before) - 1


def _is_centring(step: Step) -> bool:
    """Whether the step is x − mean(x), along the last axis."""
    x, negated = step.operands
    mean = unshaped(negated.operands[0]) if negated.primitive is Primitive.NEGATE else None
    if mean is None or mean.primitive is not Primitive.DIVIDE or not x.shape:
        return False
    total, count = mean.operands[0], constant_of(mean.operands[1])
    return (
        reduction_of(total, Primitive.SUM) == (x, len(x.shape) - 1)
        and lines_up(negated.shape, x.shape, len(x.shape) - 1)
        and count is not None
        and not count.ndim
        and count.entries.item() == x.shape[-1]
    )


_RULES: dict[Primitive, Callable[[Structure, Step, Sequence[_Image]], _Image]] = {
    Primitive.CONSTANT: Structure._constant,
    Primitive.MOVE: Structure._move,
    Primitive.ADD: Structure._add,
    Primitive.NEGATE: Structure._negate,
    Primitive.MULTIPLY: Structure._product,
    Primitive.DIVIDE: Structure._product,
    Primitive.MATMUL: Structure._matmul,
    Primitive.SUM: Structure._sum,
    Primitive.SOFTMAX: Structure._softmax,
    Primitive.WHERE: Structure._where,
    Primitive.BOUNDED: Structure._bounded,
}
