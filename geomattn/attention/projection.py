"""The affine maps that make a token's query, key and value."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from geomattn.errors import GeomattnError
from geomattn.geometry.maps import read_vector
from geomattn.program.constant import Constant
from geomattn.program.symbolic import is_symbolic_array, read_weights
from geomattn.program.traced import Traced


class Projection:
    """x ↦ x W + b, read from the arguments that end in ``letter``: W_Q and b_Q for "Q"."""

    def __init__(self, letter: str, matrix: object, bias: object, symbols: Sequence[sympy.Symbol]) -> None:
        self._name = f"W_{letter}"
        self.matrix = read_weights(matrix, self._name, ndim=2, symbols=symbols)
        self.inputs: int = self.matrix.shape[0]
        self.outputs: int = self.matrix.shape[1]
        self.bias = None if bias is None else read_bias(bias, f"b_{letter}", symbols)
        if self.bias is not None and self.bias.shape[0] != self.outputs:
            raise GeomattnError(
                f"b_{letter} has {self.bias.shape[0]} entries, but W_{letter} has {self.outputs} columns. "
                "Give one for each."
            )

    def __call__(self, x: Traced) -> Traced:
        return x @ self.matrix if self.bias is None else x @ self.matrix + self.bias

    def require_inputs(self, context: Constant | Traced) -> None:
        name, size = self._name, context.shape[1]
        if self.inputs != size:
            raise GeomattnError(
                f"{name} has shape {self.matrix.shape}, but needs {size} rows, the size of a token in "
                f"context. It is applied as x @ {name}; transpose a PyTorch weight."
            )


def read_bias(entries: object, name: str, symbols: Sequence[sympy.Symbol]) -> Constant | Traced:
    """A vector, which may be symbolic."""
    return (
        read_weights(entries, name, ndim=1)
        if is_symbolic_array(entries)
        else read_vector(entries, name, symbols)
    )


def read_projections(
    matrices: Sequence[object],
    biases: Sequence[object],
    symbols: Sequence[sympy.Symbol],
    context: Constant | Traced | None = None,
) -> tuple[Projection, Projection, Projection]:
    """Those of the query, the key and the value."""
    query, key, value = (Projection(*given, symbols) for given in zip("QKV", matrices, biases))
    if context is not None:
        for projection in (query, key, value):
            projection.require_inputs(context)
    if key.matrix.shape != query.matrix.shape or value.inputs != query.inputs:
        raise GeomattnError(
            f"W_Q, W_K and W_V have shapes {query.matrix.shape}, {key.matrix.shape} and "
            f"{value.matrix.shape}, but must be (D, d), (D, d) and (D, e), with D the size of a token. "
            "They are applied as x @ W; transpose a PyTorch weight."
        )
    return query, key, value
