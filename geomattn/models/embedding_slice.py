"""A model read as a function on a slice of its input embeddings, and checked against its own forward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from numbers import Number

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import PreTrainedModel

from geomattn.errors import GeomattnError
from geomattn.models.function import MAX_COORDINATES, FunctionGeometry, as_points, check_options, measure
from geomattn.models.function_jets import Derivatives
from geomattn.models.loading import OpenModel
from geomattn.models.own_types import OwnTypes
from geomattn.models.planes import checked_directions, principal_directions
from geomattn.models.prompts import from_inputs, from_text, parameters_of
from geomattn.models.result import checked_index
from geomattn.models.runtime import reference_kernels
from geomattn.numeric.balancing import balance_axis, first_dependent

Arguments = dict[str, object]
# From the arguments of a forward pass to one vector, or to a row for each of several maps.
Reading = Callable[[Arguments], Tensor]

DECODER = "decoder_input_ids"
_TOKENS = {"input_ids", "inputs_embeds"}
# How closely two passes agree, relative to the largest entry: in the model's own type, or else in float64.
_AGREEMENT = {False: 1e-4, True: 1e-9}


class EmbeddingSlice:
    """The embeddings ``origin + point @ directions`` of a prompt, for ``network``, a stand-in of a model.

    With one prompt only ``token`` moves. With several, the unit points are the prompts after the first.
    """

    def __init__(
        self, name: str, network: PreTrainedModel, prompts: list[Arguments], token: object, directions: object
    ) -> None:
        self._name, self._network, self._own, self._further = name, network, prompts[0], prompts[1:]
        known = isinstance(network, PreTrainedModel) and self.takes("inputs_embeds")
        if not (known and all(_TOKENS & prompt.keys() for prompt in prompts)):
            raise GeomattnError(
                f"{name} must be a transformers model that takes inputs_embeds, and be given tokens. For "
                "another model, or for pixels, pass a function of it to function_geometry."
            )
        if DECODER in self._own and not self.takes(DECODER):
            raise GeomattnError(f"no decoder of {name} is measured, so {DECODER} has no use. Omit it.")
        self._table = (network.get_encoder() if self.takes(DECODER) else network).get_input_embeddings()
        self._type = next(weight.dtype for weight in network.parameters() if weight.is_floating_point())
        self._others = {key: value for key, value in self._own.items() if key not in _TOKENS}
        self._origin, *corners = map(self._embedded, prompts)
        self.length = len(self._origin)
        self.token = checked_index("token", token, self.length)
        self.require_unmasked(self.token)
        if corners and directions is not None:
            raise GeomattnError("several prompts fix the directions. Give one prompt, or no directions.")
        self._directions = self._towards(corners) if corners else self._of_token(directions)
        if (count := len(self._directions)) > MAX_COORDINATES:
            raise GeomattnError(f"the slice has {count} directions; the limit is {MAX_COORDINATES}.")
        self._default_point = [1 / len(prompts) if corners else 0.0] * count

    @property
    def uncached(self) -> Arguments:
        return {"use_cache": False} if self.takes("use_cache") else {}

    def takes(self, argument: str) -> bool:
        return argument in parameters_of(self._network)[0]

    def require_unmasked(self, token: int) -> None:
        mask = self._others.get("attention_mask")
        if isinstance(mask, Tensor) and mask.ndim == 2 and not mask[0, token]:
            raise GeomattnError(f"attention_mask hides token {token}, which is measured. Drop the padding.")

    def geometry(
        self,
        read: Reading,
        points: ArrayLike | None,
        tolerance: float | None,
        chunk_size: int,
        progress: bool,
    ) -> FunctionGeometry:
        check_options(torch.float64, tolerance, chunk_size)
        located = as_points(
            self._default_point if points is None else points, self._origin.device, torch.float64
        )
        if located.shape[-1] != len(self._directions):
            raise GeomattnError(
                f"points have {located.shape[-1]} coordinates, but the slice has {len(self._directions)}: "
                "one for each direction, or for each prompt after the first."
            )
        with self._at_lookup(None) as looked_up:
            own = self._plain(lambda: read(self._own))

        def function(point: Tensor) -> Tensor:
            moved = (self._origin + (point @ self._directions).view(self._origin.shape))[None].to(self._type)
            if not looked_up:
                return read(self._others | {"inputs_embeds": moved})
            with self._at_lookup(moved):
                return read(self._own)

        first = located.view(-1, located.shape[-1])[0]
        if not looked_up:
            self._check(partial(function, 0 * first), partial(read, self._own), own)
        for corner, prompt in zip(torch.eye(len(first)).to(first), self._further):
            self._check(partial(function, corner), partial(read, prompt))
        derivatives = Derivatives(function, self._type, self._type)
        maps = len(own) if own.ndim == 2 else None
        with torch.autocast(first.device.type, enabled=False):
            found, value = measure(derivatives, located, tolerance, chunk_size, progress, maps)
        if first.any():
            self._check(lambda: value, partial(function, first))
        else:
            self._check(lambda: value, partial(read, self._own), own)
        return found

    @contextmanager
    def _at_lookup(self, embeddings: Tensor | None) -> Iterator[list[bool]]:
        """Put ``embeddings`` in place of the prompt's where the model looks them up, and say whether it did.

        That is surer than ``inputs_embeds``, which in some models skips a scale that follows the lookup.
        """
        seen: list[bool] = []

        def replace(_: object, args: tuple, __: object) -> Tensor | None:
            if seen or not (args and _same(args[0], self._own.get("input_ids"))):
                return None
            seen.append(True)
            return embeddings

        with self._table.register_forward_hook(replace):
            yield seen

    def _check(
        self, ours: Callable[[], Tensor], theirs: Callable[[], Tensor], known: Tensor | None = None
    ) -> None:
        """A pass in the model's own type is cheap, and settles it unless that type rounds too much."""
        for exact, limit in _AGREEMENT.items():
            expected = self._plain(theirs, exact) if exact or known is None else known
            found, expected = self._plain(ours, exact).view_as(expected).nan_to_num(), expected.nan_to_num()
            if ((found - expected).abs().amax(-1) <= limit * expected.abs().amax(-1)).all():
                return
        raise GeomattnError(
            f"{self._name} gives other numbers from embeddings than its own forward pass does, so the "
            "curvature would be that of another function. Pass a function of the model to function_geometry."
        )

    def _plain(self, work: Callable[[], Tensor], exact: bool = False) -> Tensor:
        device = next(self._network.parameters()).device
        precision = OwnTypes(torch.float64, self._type) if exact else nullcontext()
        try:
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(device.type, enabled=False),
                reference_kernels(),
                precision,
            ):
                return work().double()
        except GeomattnError:
            raise
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise GeomattnError(f"{self._name} fails on these inputs: {cause}. Check them.") from error

    def _embedded(self, prompt: Arguments) -> Tensor:
        """(tokens, width), by the model's own module, which may scale what it looks up."""
        if isinstance(given := prompt.get("inputs_embeds"), Tensor):
            return self._plain(lambda: given[0].detach().clone())
        return self._plain(lambda: self._table(prompt["input_ids"])[0], True)

    def _of_token(self, directions: object) -> Tensor:
        width = self._origin.shape[1]
        plane = checked_directions(directions, [0], width, width)
        mask = self._others.get("attention_mask")
        real = self._origin[mask[0].bool()] if isinstance(mask, Tensor) and mask.ndim == 2 else self._origin
        plane = principal_directions(real) if plane is None else plane.flatten(0, -2)
        if plane is None:
            raise GeomattnError(
                "the prompt's embeddings do not fix two principal directions. Give three different "
                "tokens after the first, or directions, or several prompts."
            )
        placed = self._origin.new_zeros(len(plane), *self._origin.shape)
        placed[:, self.token] = plane
        return placed.flatten(1)

    def _towards(self, corners: list[Tensor]) -> Tensor:
        if len(set(lengths := [len(each) for each in (self._origin, *corners)])) > 1:
            raise GeomattnError(
                f"the prompts have {lengths} tokens, so their embeddings lie in different spaces. "
                "Reword them to one length."
            )
        for prompt in self._further:
            for key in (prompt.keys() | self._others.keys()) - _TOKENS:
                if not _same(prompt.get(key), self._others.get(key)):
                    raise GeomattnError(f"the prompts differ in {key}. Only their tokens may differ.")
        directions = (torch.stack(corners) - self._origin).flatten(1)
        if first_dependent(balance_axis(directions.cpu().numpy(), -1), 1e-7) is not None:
            raise GeomattnError(
                f"the {len(lengths)} prompts span fewer than {len(corners)} directions, as when two are the "
                "same. Give prompts that differ independently."
            )
        return directions


def _same(one: object, other: object) -> bool:
    if isinstance(one, Tensor) or isinstance(other, Tensor):
        return isinstance(one, Tensor) and isinstance(other, Tensor) and torch.equal(one, other)
    return one == other


def prompts_of(model: OpenModel, text: object, inputs: object) -> list[Arguments]:
    """The arguments of a forward pass for each prompt."""
    if (text is None) == (inputs is None):
        raise GeomattnError("give either a text or inputs=, and not both.")
    given = inputs if text is None else text
    prompts = [given]
    if isinstance(given, list | tuple) and not given:
        raise GeomattnError("the list holds no prompt. Give at least one.")
    if isinstance(given, Tensor | np.ndarray):
        prompts = list(given) if given.ndim == 2 else prompts
    elif isinstance(given, list | tuple) and not all(isinstance(each, Number) for each in given):
        prompts = list(given)
    if text is not None:
        if not all(isinstance(each, str) for each in prompts):
            raise GeomattnError("text must be a string, or a list of strings. Give token ids as inputs=.")
        return [from_text(model, str(each)).arguments for each in prompts]
    if any(isinstance(each, str) for each in prompts):
        raise GeomattnError("inputs takes token ids or a mapping. Give a string as the text.")
    return [_arguments(model, each) for each in prompts]


def _arguments(model: OpenModel, inputs: object) -> Arguments:
    """`from_inputs` reads for an encoder alone, so a decoder's tokens are read as it would read them."""
    if not (isinstance(inputs, Mapping) and DECODER in inputs):
        return from_inputs(model, inputs).arguments
    others = {key: value for key, value in inputs.items() if key != DECODER}
    decoded = from_inputs(model, {"input_ids": inputs[DECODER]}).arguments["input_ids"]
    return from_inputs(model, others).arguments | {DECODER: decoded}
