"""Transports from their definitions, by SciPy's matrix exponential and by transformers' own code."""

import numpy as np
from scipy.linalg import block_diag, expm

from geomattn.attention.transport import so4_generators

LEFT, RIGHT = (dict(zip("ijk", side)) for side in so4_generators())


def symplectic(source, target):
    return source[0] * target[1] - source[1] * target[0]


def pateso_matrix(source, target, *, frequencies, coupling, left="i", right="i"):
    along_x, along_y = (LEFT[left], LEFT[left]) if isinstance(left, str) else (LEFT[unit] for unit in left)
    blocks = []
    for (x, y), strength in zip(np.multiply(frequencies, np.subtract(target, source)), coupling):
        blocks.append(
            expm(x * along_x + y * along_y) @ expm(strength * symplectic(source, target) * RIGHT[right])
        )
    return block_diag(*blocks)


def llama_rotation(queries, keys):
    from transformers.models.llama import modeling_llama as llama

    config = llama.LlamaConfig(
        hidden_size=16, num_attention_heads=2, rope_parameters={"rope_type": "default", "rope_theta": 500.0}
    )
    positions = queries.new_tensor(range(queries.shape[0])).long()[None]
    cos, sin = llama.LlamaRotaryEmbedding(config)(queries, positions)
    return [x[0, 0] for x in llama.apply_rotary_pos_emb(queries[None, None], keys[None, None], cos, sin)]


def gptj_rotation(queries, keys):
    from transformers.models.gptj import modeling_gptj as gptj

    sin, cos = gptj.create_sinusoidal_positions(*queries.shape)[None].chunk(2, dim=-1)
    return [gptj.apply_rotary_pos_emb(x[None, :, None], sin, cos)[0, :, 0] for x in (queries, keys)]
