"""Where a model's self-attention is, and how its layers are numbered, found from one forward pass."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from geomattn.errors import GeomattnError
from geomattn.models.adapter.sites import Site
from geomattn.models.forward_pass import OTHERWISE, follow, stand_in
from geomattn.models.result import checked_index

if TYPE_CHECKING:
    from geomattn.models.loading import OpenModel


class Layer(NamedTuple):
    path: str
    heads: int
    head_size: int
    width: int
    tokens: int


@dataclass(frozen=True)
class Layout:
    """``layers`` are in the order in which they run, and ``count`` includes blocks without self-attention.

    A layer's number is its block's place in the list of blocks. If the attention is not one to a block of
    one list, the numbers count the attentions.
    """

    name: str
    layers: dict[int, Layer]
    count: int

    def checked(self, layers: object) -> list[int]:
        """The numbers of the layers asked for, or of all that have softmax attention."""
        usable = sorted(self.layers)
        layers = usable if layers is None else layers
        if isinstance(layers, str) or not isinstance(layers, Iterable) or getattr(layers, "ndim", 1) == 0:
            layers = [layers]
        chosen: list[int] = []
        for layer in layers:
            index = checked_index("layer", layer, self.count)
            if index not in usable:
                raise GeomattnError(
                    f"layer {index} of {self.name} has no softmax self-attention to scan; it may be linear "
                    f"attention. Choose from the layers {usable}."
                )
            if index in chosen:
                raise GeomattnError(f"layer {index} is in layers twice. Name each layer once.")
            chosen.append(index)
        if not chosen:
            raise GeomattnError(f"there are no layers to scan. Those with softmax attention are {usable}.")
        alike: dict[tuple[int, int, int], list[int]] = {}
        for index in chosen:
            _, heads, _, width, tokens = self.layers[index]
            alike.setdefault((heads, width, tokens), []).append(index)
        if len(alike) > 1:
            raise GeomattnError(
                f"the layers of {self.name} differ in their heads, width or tokens, and a scan is one array. "
                f"Scan each of these as layers=: {', '.join(map(str, alike.values()))}."
            )
        return chosen


def survey(model: OpenModel, arguments: Mapping[str, object]) -> Layout:
    found: list[Layer] = []

    def take(site: Site) -> bool:
        core = site.core
        found.append(Layer(site.path, core.heads, core.value.shape[-1], site.source.shape[-1], core.tokens))
        return True

    # Only shapes are wanted, so weights that are float32 or wider need no conversion.
    is_double = any(weight.dtype == torch.float64 for weight in model.body.parameters())
    follow(model, arguments, torch.float64 if is_double else torch.float32, take)
    if not found:
        raise GeomattnError(
            f"the forward pass of {model.name} has no self-attention: no softmax(q kᵀ) v whose q, k and v "
            f"come from one input. To measure anything else, {OTHERWISE}."
        )
    places = [re.match(r"(.*?)(?:^|\.)(\d+)(?:\.|$)", layer.path) for layer in found]
    lists, numbers = {p[1] if p else None for p in places}, [int(p[2]) for p in places if p]
    if len(lists) == 1 and len(set(numbers)) == len(found):
        count = len(list(stand_in(model.body).get_submodule(lists.pop() or "").children()))
        return Layout(model.name, dict(zip(numbers, found)), max(count, max(numbers) + 1))
    return Layout(model.name, dict(enumerate(found)), len(found))
