"""Where each supported family of ``transformers`` models keeps the parts of its attention."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor, nn

from geomattn.errors import GeomattnError
from geomattn.models.attention_layer import AttentionLayer, Norm, Projection, Rotation

if TYPE_CHECKING:
    from transformers.models.bert.modeling_bert import BertLayer
    from transformers.models.gpt2.modeling_gpt2 import GPT2Block
    from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRMSNorm


@dataclass(frozen=True)
class Architecture:
    """Paths to the blocks and, in a block, to the output projection and to what returns the heads' sum."""

    blocks: str
    projection: str
    total: str
    read: Callable[[nn.Module, Rotation | None], AttentionLayer]

    def has_softmax(self, block: nn.Module) -> bool:
        return hasattr(block, self.total.partition(".")[0])


def architecture_of(model_type: object) -> Architecture:
    if not isinstance(model_type, str) or model_type not in ARCHITECTURES:
        raise GeomattnError(
            f"the architecture {model_type!r} is not supported. A scan reads {', '.join(ARCHITECTURES)}. "
            "For any other model, pass a function of it to geomattn.models.function_geometry."
        )
    return ARCHITECTURES[model_type]


def in_float64(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().double()


def _affine(linear: nn.Linear) -> tuple[Tensor, Tensor]:
    weight = in_float64(linear.weight)
    return weight, weight.new_zeros(len(weight)) if linear.bias is None else in_float64(linear.bias)


def _by_head(weight: Tensor, bias: Tensor, head_size: int) -> Projection:
    return Projection(weight.unflatten(0, (-1, head_size)), bias.unflatten(0, (-1, head_size)))


def _output(weight: Tensor, bias: Tensor, head_size: int) -> tuple[Tensor, Tensor]:
    return weight.unflatten(1, (-1, head_size)).transpose(0, 1), bias


def _read_gpt2(block: GPT2Block, rotation: Rotation | None) -> AttentionLayer:
    attention, norm = block.attn, block.ln_1
    size = attention.head_dim
    # GPT-2 stores its matrices transposed, and queries, keys and values side by side.
    fused = zip(in_float64(attention.c_attn.weight).T.chunk(3), in_float64(attention.c_attn.bias).chunk(3))
    query, key, value = (_by_head(weight, bias, size) for weight, bias in fused)
    scale = size**-0.5 if attention.scale_attn_weights else 1.0
    if attention.scale_attn_by_inverse_layer_idx:
        scale /= attention.layer_idx + 1
    return AttentionLayer(
        query,
        key,
        value,
        *_output(in_float64(attention.c_proj.weight).T, in_float64(attention.c_proj.bias), size),
        scale=scale,
        norm=Norm(in_float64(norm.weight), norm.eps, in_float64(norm.bias), centred=True),
    )


def _read_bert(block: BertLayer, rotation: Rotation | None) -> AttentionLayer:
    attention = block.attention.self
    size = attention.attention_head_size
    query, key, value = (
        _by_head(*_affine(getattr(attention, name)), size) for name in ("query", "key", "value")
    )
    output = _output(*_affine(block.attention.output.dense), size)
    return AttentionLayer(query, key, value, *output, scale=size**-0.5, causal=attention.is_decoder)


def _read_llama(
    block: LlamaDecoderLayer,
    rotation: Rotation | None,
    *,
    gain_offset: float = 0.0,
    gate_in_query: bool = False,
) -> AttentionLayer:
    attention = block.self_attn
    size = attention.head_dim

    def projection(name: str, head_size: int = size) -> Projection:
        return _by_head(*_affine(getattr(attention, name)), head_size)

    def rms_norm(norm: LlamaRMSNorm | None) -> Norm | None:
        if norm is None:
            return None
        epsilon = norm.eps if hasattr(norm, "eps") else norm.variance_epsilon
        return Norm(gain_offset + in_float64(norm.weight), epsilon)

    gate: Projection | None
    if gate_in_query:  # Each head has its query rows, then its gate rows.
        both = projection("q_proj", 2 * size)
        query, gate = map(Projection, both.weight.chunk(2, 1), both.bias.chunk(2, 1))
    else:
        query = projection("q_proj")
        gate = projection("gate_proj") if hasattr(attention, "gate_proj") else None
    # Mistral has one window for all layers; the others say layer by layer.
    window_owner = attention.config if attention.config.model_type == "mistral" else attention
    return AttentionLayer(
        query,
        projection("k_proj"),
        projection("v_proj"),
        *_output(*_affine(attention.o_proj), size),
        scale=size**-0.5,
        window=getattr(window_owner, "sliding_window", None),
        norm=rms_norm(block.input_layernorm),
        query_norm=rms_norm(getattr(attention, "q_norm", None)),
        key_norm=rms_norm(getattr(attention, "k_norm", None)),
        # AFMoE's global layers have no RoPE.
        rotation=rotation if getattr(attention, "is_local_attention", True) else None,
        gate=gate,
    )


_LLAMA = Architecture("layers", "self_attn.o_proj", "self_attn", _read_llama)
_GATED_QWEN = Architecture(
    "layers", "self_attn.o_proj", "self_attn", partial(_read_llama, gain_offset=1.0, gate_in_query=True)
)
ARCHITECTURES = {
    "gpt2": Architecture("h", "attn.c_proj", "attn", _read_gpt2),
    "bert": Architecture("encoder.layer", "attention.output.dense", "attention.output.dense", _read_bert),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "afmoe"), _LLAMA),
    **dict.fromkeys(
        ("qwen3_next", "qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"), _GATED_QWEN
    ),
}
