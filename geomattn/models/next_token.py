"""The Fisher-Rao geometry of a language model's distribution of the next token."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError
from geomattn.models.scanning import open_model

if TYPE_CHECKING:
    from torch import Tensor

    from geomattn.models.embedding_slice import Arguments
    from geomattn.models.function import FunctionGeometry
    from geomattn.models.loading import GivenModel, GivenTokenizer


def next_token_geometry(
    model: GivenModel,
    text: str | Sequence[str] | None = None,
    *,
    inputs: object = None,
    token: int | None = None,
    directions: ArrayLike | None = None,
    points: ArrayLike | None = None,
    tokenizer: GivenTokenizer = None,
    revision: str | None = None,
    tolerance: float | None = None,
    chunk_size: int = 4,
    progress: bool = True,
) -> FunctionGeometry:
    r"""The Fisher-Rao metric and scalar curvature of the distribution of the token after a prompt.

    The prompt's embeddings move on a slice with coordinates $\varphi$, and the model gives $p(\varphi)$. The
    metric is $g_{ab} = \sum_i p_i\, \partial_a \ln p_i\, \partial_b \ln p_i$. It has no units, and a plane
    that fills a simplex has $R = 1/2$.

    Parameters
    ----------
    model : str, path, transformers model, or (model, tokenizer)
        Any model that generates text and takes ``inputs_embeds``, with its head. It is left as it is. For an
        encoder-decoder the next token is the decoder's first, unless ``inputs`` has ``decoder_input_ids``.
    text : str, or list of str
        Several prompts, of one length in tokens, span the slice: $\varphi = 0$ is the first, and the unit
        points are the others.
    inputs : token ids, or a mapping of the model's arguments, or a list of either
        In place of ``text``.
    token : int, optional
        The token that moves, for one prompt. By default the last.
    directions : array_like, shape (k, width), optional
        Where it moves. By default along the two leading principal directions of the prompt's embeddings at
        all tokens but the first.
    points : array_like, shape (..., k), optional
        Values of $\varphi$. By default the prompt itself, or the centre of several.
    tokenizer, revision
        As for `scan`.
    tolerance, chunk_size, progress
        As for `function_geometry`.

    Returns
    -------
    FunctionGeometry

    Examples
    --------
    >>> prompts = ["The cat sat on the", "The dog sat on the", "The king sat on the"]
    >>> found = next_token_geometry("distilbert/distilgpt2", prompts, points=[[0, 0], [0.5, 0.5]])
    >>> found.scalar_curvature.shape, found.rank.tolist()
    (torch.Size([2]), [2, 2])
    """
    opened = open_model(model, tokenizer, revision=revision, head=True)
    import torch
    from transformers import GenerationMixin

    from geomattn.models.embedding_slice import DECODER, EmbeddingSlice, prompts_of
    from geomattn.models.forward_pass import stand_in

    if not isinstance(opened.whole, GenerationMixin):
        raise GeomattnError(
            f"{opened.name} is a {type(opened.whole).__name__}, which does not predict a next token. Give a "
            "model that generates text, as AutoModelForCausalLM loads it."
        )
    network = stand_in(opened.whole)
    prompts = prompts_of(opened, text, inputs)
    if token is not None and len(prompts) > 1:
        raise GeomattnError("between prompts, every token that differs moves. Give one prompt, or no token.")
    moving = EmbeddingSlice(opened.name, network, prompts, -1 if token is None else token, directions)
    fixed = moving.uncached | ({"logits_to_keep": 1} if moving.takes("logits_to_keep") else {})
    if not network.config.is_encoder_decoder:
        moving.require_unmasked(-1)
    elif DECODER not in prompts[0]:
        start = network.generation_config.decoder_start_token_id
        if start is None:
            raise GeomattnError(f"{opened.name} names no first token. Put decoder_input_ids in inputs=.")
        fixed[DECODER] = torch.tensor([[start]], device=network.device)

    def read(arguments: Arguments) -> Tensor:
        """2√p, whose Euclidean metric is Fisher-Rao's. No probability is formed, so none underflows."""
        logits = network(**fixed | arguments | {"return_dict": True}).logits[0, -1]
        # With the likeliest token's logit at rest, the derivatives of ln p do not cancel as p nears 1.
        return 2 * ((logits - logits.amax(0)).log_softmax(0) / 2).exp()

    return moving.geometry(read, points, tolerance, chunk_size, progress)
