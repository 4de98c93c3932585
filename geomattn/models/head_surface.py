"""One head of a trained model, at one token, as an ordinary `Manifold`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError
from geomattn.models.result import checked_index
from geomattn.models.scanning import open_with_prompt

if TYPE_CHECKING:
    from geomattn import Manifold
    from geomattn.models.loading import GivenModel, GivenTokenizer


def head_manifold(
    model: GivenModel,
    text: str | None = None,
    *,
    inputs: Mapping[str, object] | ArrayLike | None = None,
    revision: str | None = None,
    layer: int,
    head: int,
    token: int,
    directions: ArrayLike | None = None,
    tokenizer: GivenTokenizer = None,
    projected: bool = True,
) -> Manifold:
    r"""The surface that `scan` measures at one layer, head and token, for verdicts, derivations and plots.

    The coordinates are ``u v``, or ``u1 ... uk``: the layer's input is $x + \varphi B$, so the scan's
    entry is the curvature at the origin. The output is $F y$, where $F^\top F = W_O^\top W_O$:
    what the head writes, in an orthonormal basis of the part of the residual stream that it can reach.
    The weights are multiplied out in float64, and a verdict is a proof about those rounded numbers. The
    manifold holds no reference to the model, and needs no PyTorch.

    Parameters
    ----------
    model, text, inputs, revision, directions, tokenizer, projected
        As for `scan`.
    layer, head, token : int
        The model's own numbers, from 0. A negative one counts from the end.

    Examples
    --------
    >>> surface = head_manifold("distilbert/distilgpt2", "The cat sat on the mat.", layer=2, head=5, token=3)
    >>> surface.flatness().status
    'curved'
    """
    opened, prompt = open_with_prompt(model, tokenizer, revision, text, inputs)
    from geomattn import output_manifold
    from geomattn.models.forward_pass import Observation, observe
    from geomattn.models.head_map import head_map
    from geomattn.models.layer_scan import default_plane, measure_layer
    from geomattn.models.planes import checked_directions, plane_of_each

    chosen = opened.checked_layers([layer])
    shape = opened.layout.layers[chosen[0]]
    head = checked_index("head", head, shape.heads)
    checked = checked_directions(directions, chosen, shape.width, shape.head_size)
    plane = plane_of_each(chosen, checked).get(chosen[0])
    seen: list[Observation] = []
    observe(opened, prompt.arguments, chosen, seen.append)
    token = checked_index("token", token, length := len(seen[0].inputs))
    if plane is None and (plane := default_plane(seen[0])) is None:
        raise GeomattnError(
            f"the {length} tokens do not fix two principal directions in layer {layer}. "
            "Give a text with three different tokens after the first, or give directions."
        )
    measure_layer(seen[0], plane, frozen=False)  # for its check against the model
    names = ["u", "v"] if len(plane) == 2 else [f"u{index + 1}" for index in range(len(plane))]
    return output_manifold(head_map(seen[0], plane, head, token, projected), " ".join(names))
