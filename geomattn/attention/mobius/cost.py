"""What a Möbius head costs, beside a standard and a RoPE head of the same size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import sympy

from geomattn.arrays import require_count
from geomattn.attention.mobius.head import require_score_rule
from geomattn.bilinear.signs import require_positive


class Cost(NamedTuple):
    """The real parameters of a head, and the real multiplications of its forward pass.

    A standard head of size $d$ on $n$ tokens has $3d^2$ and $3nd^2 + 2n^2 d + 2n^2$; `attention_cost`
    gives the others.

    Examples
    --------
    >>> attention_cost(10, 4)["standard"]
    Cost(parameters=48, multiplications=1480)
    """

    parameters: int | sympy.Expr
    multiplications: int | sympy.Expr


def _count(name: str, value: object) -> int | sympy.Expr:
    if not isinstance(value, sympy.Expr):
        return require_count(name, value)
    if value.is_number:
        require_count(name, value)
    require_positive(name, np.array(value))
    return value


def attention_cost(tokens: object, size: object, *, score: str = "real") -> dict[str, Cost]:
    r"""Parameters and multiplications of a standard, a RoPE and a Möbius head on a whole sequence.

    A standard head has three $d \times d$ projections, and takes $3nd^2 + 2n^2 d + 2n^2$ multiplications.
    RoPE adds $4nd$, given its tables of sines and cosines. A Möbius head has six complex numbers for each
    dimension, and under the rule "real" takes $24nd + 4n^2 d + 2n^2$. A division counts as a multiplication;
    additions, exponentials and roots are not counted.

    Parameters
    ----------
    tokens, size : int or SymPy expression
        $n$ and $d$. A Möbius head of size $d$ reads and writes $2d$ real numbers.
    score : {"real", "modulus", "separate"}
        The Möbius head's rule for a real score.

    Returns
    -------
    dict
        A `Cost` under each of ``"standard"``, ``"rope"`` and ``"mobius"``.

    Examples
    --------
    >>> {name: cost.parameters for name, cost in attention_cost(1024, 64).items()}
    {'standard': 12288, 'rope': 12288, 'mobius': 768}
    """
    require_score_rule(score)
    n, d = _count("tokens", tokens), _count("size", size)
    standard = 3 * n * d**2 + 2 * n**2 * d + 2 * n**2
    # Products of n×d arrays for the scores and the output; then the scale, the softmax and any squares.
    products, per_score = {"real": (4, 2), "modulus": (6, 4), "separate": (8, 4)}[score]
    return {
        "standard": Cost(3 * d**2, standard),
        "rope": Cost(3 * d**2, standard + 4 * n * d),
        "mobius": Cost(12 * d, 24 * n * d + products * n**2 * d + per_score * n**2),
    }
