"""Transports from their definitions, by SciPy's matrix exponential."""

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
