"""The curvature of every head of a trained model, at every token of a text."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError, SingularPointWarning, import_extra
from geomattn.models.result import Scan
from geomattn.models.scan_schema import NO_PLANE
from geomattn.progress import progress as shown

if TYPE_CHECKING:
    from collections.abc import Callable

    from geomattn.models.loading import GivenModel, GivenTokenizer, OpenModel
    from geomattn.models.prompts import Prompt


def scan(
    model: GivenModel,
    text: str | None = None,
    *,
    inputs: Mapping[str, object] | ArrayLike | None = None,
    revision: str | None = None,
    layers: int | Iterable[int] | None = None,
    directions: ArrayLike | None = None,
    tokenizer: GivenTokenizer = None,
    projected: bool = True,
    frozen: bool = True,
    progress: bool = True,
) -> Scan:
    r"""Measure the intrinsic curvature of each attention head at each token.

    The layer's input at one token moves as $x + \varphi B$ while the other tokens stay. The head then
    writes $\mu(\varphi) = W_O\, y(\varphi)$ into the residual stream, and the scan gives the scalar
    curvature of the metric $g = J^\top J$ at $\varphi = 0$, from exact derivatives in float64.

    Parameters
    ----------
    model : str, path, torch.nn.Module, or (module, tokenizer)
        A hub name, a folder or any module with softmax self-attention, which is left as it is. Remote code
        is never run. Of an encoder-decoder from transformers, the encoder is scanned.
    text : str, optional
        At most as many tokens as the model has positions.
    inputs : mapping or array_like, optional
        In place of a text, the arguments of the model's forward method for one input, such as
        ``{"pixel_values": x}``; or its main argument alone, such as a list of token ids.
    revision : str, optional
        With a hub name: a branch, a tag or a commit.
    layers : int or iterable of int, optional
        By default, every layer with softmax attention. A negative number counts from the end.
    directions : array_like, shape (k, d_model) or (layers, k, d_model), optional
        The rows of $B$: independent, from 2 to the size of a head. Only their span matters. By default,
        each layer's two leading principal directions, from its inputs at all tokens but the first. With
        three axes, such as an earlier scan's ``directions``, there is a plane for each of ``layers`` in turn.
    tokenizer : transformers tokenizer, str or path, optional
        Needed with a loaded model and a text.
    projected : bool
        False measures $y$, before the output projection. That changes if values are rescaled against
        the projection, although the model does not.
    frozen : bool
        False skips the three frozen curvatures, which take about half of the time.
    progress : bool
        Show a progress bar on a terminal or in a notebook, if the scan is slow.

    Returns
    -------
    Scan

    Raises
    ------
    GeomattnError
        For attention of a new kind, an empty or overlong text, a layer out of range, or heads whose outputs
        or derivatives differ from the model's own.

    Examples
    --------
    >>> result = scan("distilbert/distilgpt2", "The cat sat on the mat.", layers=[0, 1])
    >>> result.curvature.shape
    (2, 12, 7)
    >>> scan("distilbert/distilgpt2", inputs={"input_ids": [464, 3797, 3332, 319]}, layers=0).tokens
    ('464', '3797', '3332', '319')
    """
    opened, prompt = open_with_prompt(model, tokenizer, revision, text, inputs)
    from geomattn.models.forward_pass import Observation, observe
    from geomattn.models.layer_scan import measure_layer
    from geomattn.models.planes import checked_directions, plane_of_each

    chosen = opened.checked_layers(layers)
    first = opened.layout.layers[chosen[0]]
    planes = plane_of_each(chosen, checked_directions(directions, chosen, first.width, first.head_size))
    measured = {}
    with progress_bar("layers", len(chosen), progress) as advance:

        def visit(seen: Observation) -> None:
            plane = planes.get(seen.index)
            measured[seen.index] = measure_layer(seen, plane, projected=projected, frozen=frozen)
            advance()

        observe(opened, prompt.arguments, chosen, visit)
    length = measured[chosen[0]]["rank"].shape[1]
    if planeless := [index for index in chosen if measured[index]["reason"][0, 0] == NO_PLANE]:
        warnings.warn(
            f"the {length} tokens do not fix two principal directions in layers {planeless}, so "
            "the curvature there is NaN. Give three different tokens after the first, or give directions.",
            SingularPointWarning,
            stacklevel=2,
        )
    result = Scan(
        model=opened.name,
        text=prompt.text,
        tokens=prompt.tokens if len(prompt.tokens) == length else tuple(map(str, range(length))),
        layers=tuple(chosen),
        projected=bool(projected),
        **{name: np.stack([measured[index][name] for index in chosen]) for name in measured[chosen[0]]},
    )
    if (filled := result.fills_output).any():
        warnings.warn(
            f"the slice fills the head's whole output space at {filled.sum()} of {filled.size} entries, so "
            "the curvature there is trivially zero; fills_output marks them. Give fewer directions.",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def open_with_prompt(
    model: GivenModel, tokenizer: GivenTokenizer, revision: str | None, text: str | None, inputs: object
) -> tuple[OpenModel, Prompt]:
    """The model, and whichever of ``text`` and ``inputs`` was given, checked."""
    if (text is None) == (inputs is None):
        raise GeomattnError("give either a text, or inputs= with what the model's forward method takes.")
    if isinstance(inputs, str):
        raise GeomattnError("inputs= takes numbers. Give a text as the second argument.")
    opened = open_model(model, tokenizer, revision=revision)
    if inputs is None and not isinstance(text, str):
        opened.tokenize(text)  # refuses it
    return opened, opened.prompt(text if inputs is None else inputs)


def open_model(
    model: GivenModel, tokenizer: GivenTokenizer = None, *, revision: str | None = None, head: bool = False
) -> OpenModel:
    """Import PyTorch and transformers only now, so that saved scans can be read without them."""
    import_extra("torch", "models")
    import_extra("transformers", "models")
    from geomattn.models import loading
    from geomattn.models.runtime import survive_fork

    survive_fork()
    return loading.open_model(model, tokenizer, revision=revision, head=head)


@contextmanager
def progress_bar(what: str, total: int, wanted: bool) -> Iterator[Callable[[], object]]:
    """The package's progress bar, for work that reports its steps and is not a loop."""
    steps = shown(range(total), f"Scanning {what}") if wanted else (step for step in range(total))
    with closing(steps):
        next(steps, None)
        yield lambda: next(steps, None)
