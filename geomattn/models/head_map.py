"""A trained head at one token as a map over `geomattn.ops`, which every arithmetic of the package can run."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from geomattn import ops
from geomattn.errors import GeomattnError
from geomattn.models.adapter.steps import Part, Step
from geomattn.models.forward_pass import Observation
from geomattn.models.step_jets import Movement
from geomattn.program.constant import Constant
from geomattn.program.numpy_rules import RULES
from geomattn.program.traced import Traced


def head_map(seen: Observation, directions: Tensor, head: int, token: int, projected: bool) -> Callable:
    def trained_head(point: Traced) -> Traced:
        written = _Entries(seen, directions, token, point).of_head(seen.layer.heads, head)
        return written @ Constant(seen.layer.output_factor[head].T, "output") if projected else written

    return trained_head


def _places(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def _clamp(x: Traced, low: float, high: float) -> Traced:
    return RULES["clip"](x, *(bound if math.isfinite(bound) else None for bound in (low, high)))


_FUNCTIONS: dict[str, Callable[..., Traced]] = {"power": Traced.__pow__, "clamp": _clamp}


class _Entries:
    """Traces only the entries of each step that are asked for, so the map holds one head alone."""

    def __init__(self, seen: Observation, directions: Tensor, token: int, point: Traced) -> None:
        self._layer, self._token, self._point = seen.layer, token, point
        self._movement = Movement(seen.inputs, directions)
        self._known: dict[tuple[Step, bytes], Traced] = {}

    def of_head(self, step: Step, head: int) -> Traced:
        return self._of(step, _places(step.shape)[head, self._token])

    def _of(self, step: Part, places: np.ndarray) -> Traced:
        """The entries at these places of the flattened step, in their shape."""
        if isinstance(step, Tensor):
            entries = step.numpy().flat[places].astype(float)
            return self._point.like(Constant(entries, "weights"))
        distinct, order = np.unique(places, return_inverse=True)
        if (key := (step, distinct.tobytes())) not in self._known:
            self._known[key] = self._trace(step, distinct)
        return self._known[key] if np.array_equal(distinct, places) else self._known[key][order]

    def _trace(self, step: Step, places: np.ndarray) -> Traced:
        point, columns = self._point, places % step.shape[-1]
        match step.kind, step.parts:
            case "input", _:
                inputs, plane = self._movement.parts(False)
                return point @ Constant(plane[:, columns], "plane") + Constant(
                    inputs[self._token, columns], "input"
                )
            case "variance", _:
                inputs, plane = self._movement.parts(step.detail)
                start = inputs[self._token]
                slope = point @ Constant(plane @ plane.T, "variance") + Constant(
                    2 * plane @ start, "variance"
                )
                return ops.stack([slope @ point + float(start @ start)])
            case "line", scales:
                line, shift = self._movement.line(step)
                moved = point @ Constant(line.first[:, 0, columns], "slope")
                moved = moved + Constant(line.value[self._token, columns], "start")
                for scale in scales:
                    moved = moved * self._of(scale, np.array([self._token]))
                return moved if step.detail[0].bias is None else moved + Constant(shift[0, columns], "bias")
            case "project", [part]:
                rows, row = np.unique(places // step.shape[-1], return_inverse=True)
                kept, column = np.unique(columns, return_inverse=True)
                vectors = self._of(part, _places(part.shape).reshape(-1, part.shape[-1])[rows])
                return (vectors @ Constant(step.detail[:, kept], "projection"))[row, column]
            case "attended", _:
                heads, order = np.unique(places // math.prod(step.shape[1:]), return_inverse=True)
                mixed = [self._attended(int(head)) for head in heads]
                whole = len(mixed) == 1 and len(places) == step.shape[-1]
                return mixed[0] if whole else ops.stack(mixed)[order, columns]
            case "reshape", [part]:
                return self._of(part, places)
            case "sum", [part]:
                terms = np.moveaxis(_places(part.shape), step.detail, range(-len(step.detail), 0))
                return self._of(part, terms.reshape(math.prod(step.shape), -1)[places]).sum(-1)
            case "move", parts:
                return self._moved(step, parts, places)
        found = [
            self._of(part, np.broadcast_to(_places(part.shape), step.shape).flat[places])
            for part in step.parts
        ]
        if step.kind != "function":
            return reduce(Traced.__mul__ if step.kind == "multiply" else Traced.__add__, found)
        name, *parameters = step.detail
        function = _FUNCTIONS.get(name) or getattr(ops, name)
        return function(found[0], *parameters)

    def _moved(self, step: Step, parts: tuple[Part, ...], places: np.ndarray) -> Traced:
        starts = np.cumsum([0, *(math.prod(part.shape) for part in parts)])
        numbered = (torch.from_numpy(_places(part.shape) + start) for part, start in zip(parts, starts))
        sources = step.detail(*numbered).numpy().flat[places]
        owners = np.searchsorted(starts, sources, "right") - 1
        pieces = [self._of(parts[n], sources[owners == n] - starts[n]) for n in np.unique(owners)]
        if len(pieces) == 1:
            return pieces[0]
        return ops.concatenate(pieces)[np.argsort(np.argsort(owners, kind="stable"))]

    def _attended(self, head: int) -> Traced:
        layer, token = self._layer, self._token
        shown = (~layer.hidden(slice(token, token + 1))[0]).nonzero()[:, 0].tolist()
        others, own = [key for key in shown if key != token], [token] * (token in shown)
        of_head = partial(self.of_head, head=head)
        if not shown:
            raise GeomattnError(
                f"the mask hides every key from token {token}. Choose one that is not padding."
            )
        if not others and layer.sinks is None:
            return of_head(layer.value)
        query = of_head(layer.query)
        scores = [query @ Constant(layer.keys[head, others].T, "keys") for _ in others[:1]]
        scores += [ops.stack([query @ of_head(layer.key)]) for _ in own]
        logits = ops.concatenate(scores) * layer.scale
        for kind, amount, mask in (change.at(head, token, others + own) for change in layer.adjustments):
            if mask is not None:
                kind, amount = "plus", amount.where(mask, 0.0)
                logits = logits * Constant((~mask).double(), "mask") if mask.any() else logits
            if kind == "tanh":
                logits = ops.tanh(logits)
            elif kind == "times":
                logits = logits * Constant(amount, "scale")
            elif amount.any():
                logits = logits + Constant(amount, "bias")
        if layer.sinks is not None:
            logits = ops.concatenate([logits, Constant(layer.sinks[head, token], "sinks")])
        weights, count = ops.softmax(logits), len(others)
        terms = [weights[:count] @ Constant(layer.values[head, others], "values") for _ in others[:1]]
        return reduce(Traced.__add__, terms + [weights[count] * of_head(layer.value) for _ in own])
