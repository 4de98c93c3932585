"""The curvature of a token's state after each layer of a model, as its embedding moves."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError
from geomattn.models.scanning import open_model

if TYPE_CHECKING:
    from torch import Tensor, nn

    from geomattn.models.embedding_slice import Arguments
    from geomattn.models.function import FunctionGeometry
    from geomattn.models.loading import GivenModel, GivenTokenizer


def residual_geometry(
    model: GivenModel,
    text: str | Sequence[str] | None = None,
    *,
    inputs: object = None,
    token: int = -1,
    directions: ArrayLike | None = None,
    points: ArrayLike | None = None,
    tokenizer: GivenTokenizer = None,
    revision: str | None = None,
    tolerance: float | None = None,
    chunk_size: int = 4,
    progress: bool = True,
) -> FunctionGeometry:
    r"""The metric and scalar curvature of the residual stream after each layer, from one pass.

    One token's embedding moves as $x + \varphi B$, and $\mu_l(\varphi)$ is what layer $l$ gives out at that
    token, before any final norm. An encoder-decoder is measured along its encoder.

    Parameters
    ----------
    model : str, path, transformers model, or (model, tokenizer)
        Any model that takes ``inputs_embeds``. It is left as it is.
    text : str, or list of str
        Several prompts, of one length in tokens, span the slice: $\varphi = 0$ is the first, and the unit
        points are the others.
    inputs : token ids, or a mapping of the model's arguments, or a list of either
        In place of ``text``.
    token : int
        The token that is read, and with one prompt the one that moves. A negative number counts from the end.
    directions : array_like, shape (k, width), optional
        The rows of $B$, for one prompt. By default, the two leading principal directions of its embeddings
        at all tokens but the first.
    points : array_like, shape (..., k), optional
        Values of $\varphi$. By default the prompt itself, or the centre of several.
    tokenizer, revision
        As for `scan`.
    tolerance, chunk_size, progress
        As for `function_geometry`.

    Returns
    -------
    FunctionGeometry
        Each field has a first axis for the layers, and then the axes of ``points``.

    Examples
    --------
    >>> found = residual_geometry("distilbert/distilgpt2", "The cat sat on the mat")
    >>> found.scalar_curvature.shape, found.metric.shape
    (torch.Size([6]), torch.Size([6, 2, 2]))
    """
    opened = open_model(model, tokenizer, revision=revision)
    import torch

    from geomattn.models.embedding_slice import EmbeddingSlice, prompts_of
    from geomattn.models.forward_pass import stand_in

    network = stand_in(opened.body)
    moving = EmbeddingSlice(opened.name, network, prompts_of(opened, text, inputs), token, directions)

    def read(arguments: Arguments) -> Tensor:
        outputs = _after_each_layer(network, moving.uncached | arguments)
        if any(output.shape[:-1] != (1, moving.length) for output in outputs):
            raise GeomattnError(
                f"the layers of {opened.name} do not give one vector for each token, so a token's cannot be "
                "told. Pass a function of the model to function_geometry."
            )
        states = [output[0, moving.token] for output in outputs]
        width = max(map(len, states))  # Zeros change no geometry.
        return torch.stack([torch.cat([state, state.new_zeros(width - len(state))]) for state in states])

    return moving.geometry(read, points, tolerance, chunk_size, progress)


def _after_each_layer(network: nn.Module, arguments: Arguments) -> Sequence[Tensor]:
    """The model's ``hidden_states`` would do, but that the last has often been through a final norm.

    So the layers are found as the list of modules whose outputs, but for the last, are among those states.
    """
    from torch import nn

    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    outputs: list[list[Tensor]] = [[] for _ in lists]
    with ExitStack() as hooks:
        for layers, seen in zip(lists, outputs):

            def note(_: object, __: object, result: Tensor | tuple, seen: list[Tensor] = seen) -> None:
                seen.append(result[0] if isinstance(result, tuple | list) else result)

            for layer in layers.children():
                hooks.enter_context(layer.register_forward_hook(note))
        result = network(**arguments | {"output_hidden_states": True, "return_dict": True})
    states = getattr(result, "hidden_states", None)
    if not states or len(states) < 2:
        raise GeomattnError(
            f"{type(network).__name__} gives no hidden_states. Pass a function of it to function_geometry."
        )
    known = set(map(id, states))
    for seen in outputs:
        if len(seen) == len(states) - 1 and known.issuperset(map(id, seen[:-1])):
            return seen
    return states[1:]
