"""One attention head with fixed keys and values, as a map of its query."""

from __future__ import annotations

import numpy as np

from geomattn import ops
from geomattn.attention.base_head import BaseHead, Layer
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import on_any_input
from geomattn.program.symbolic import read_weights
from geomattn.program.traced import Traced


class Head(BaseHead):
    r"""$y = V^\top a$ with $a = \operatorname{softmax}(\mathrm{scale}\; K g\, q)$, times an optional gate.

    Call it on a query, or on a batch of shape ``(..., d)``. Entries may be numbers, SymPy
    expressions, or formulas in strings. For ``general_manifold``, a whole array may be symbolic.

    Parameters
    ----------
    keys, values
        One key or value to a row.
    scale
        $1/\sqrt{d}$ by default. It does not scale the gate's logits.
    metric
        The $d \times d$ form $g$ of the scores, the identity by default. It need not be symmetric.
    mask
        For each key, True if it may be attended.
    norm
        A function such as ``RMSNorm()``, applied to the query first. The gate reads its result.
    gate, gate_bias, gate_strength
        $W$, $b$ and $\alpha$ in the factor $1 + \alpha(\sigma(Wq + b) - 1)$. One row of $W$ gates the
        whole head; a row for each output gates each entry.

    Examples
    --------
    >>> head = Head(keys=[[0], [1]], values=[[0, 2], [4, 2]])
    >>> head([0]), head.weights([0])
    (array([2., 2.]), array([0.5, 0.5]))
    """

    _INPUT = "the query", "keys"

    def __init__(
        self,
        keys: object,
        values: object,
        *,
        scale: object = None,
        metric: object = None,
        mask: object = None,
        norm: Layer | None = None,
        gate: object = None,
        gate_bias: object = None,
        gate_strength: object = None,
    ) -> None:
        symbols = symbols_in(keys, values, scale, metric, gate, gate_bias, gate_strength)
        all_keys = read_weights(keys, "keys", ndim=2, symbols=symbols)
        self._all_values = read_weights(values, "values", ndim=2, symbols=symbols)
        count, size = all_keys.shape
        if self._all_values.shape[0] != count:
            raise GeomattnError(
                f"values has {self._all_values.shape[0]} rows, but keys has {count}. "
                "Give one value for each key."
            )
        self._metric = None if metric is None else read_weights(metric, "metric", ndim=2, symbols=symbols)
        if self._metric is not None and self._metric.shape != (size, size):
            raise GeomattnError(f"metric has shape {self._metric.shape}, but the keys need ({size}, {size}).")
        super().__init__(
            symbols,
            inputs=size,
            outputs=self._all_values.shape[1],
            key_size=size,
            fixed_keys=count,
            scale=scale,
            mask=mask,
            norm=norm,
            gate=gate,
            gate_bias=gate_bias,
            gate_strength=gate_strength,
        )
        attended = slice(None) if self._mask.all() else self._mask
        self._keys, self._values = all_keys[attended], self._all_values[attended]

    @on_any_input
    def __call__(self, query: Traced) -> Traced:
        """The output for a query, or for each of a batch."""
        return self._output(query)

    @on_any_input
    def weights(self, query: Traced) -> Traced:
        """The weight $a_i$ of each key; zero where it is masked.

        >>> Head([[0], [1], [2]], [[1], [2], [3]], mask=[True, True, False]).weights([0])
        array([0.5, 0.5, 0. ])
        """
        return super().weights(query)

    _own_weights = weights

    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        lowered = token if self._metric is None else token @ self._metric.T
        return ops.softmax((lowered * self._scale) @ self._keys.T)

    def _mix(self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray) -> Traced:
        return weights @ (self._all_values if attended.all() else self._values)

    def __repr__(self) -> str:
        gated = "" if self._gate is None else ", gated"
        return f"<Head of {self._count} keys of size {self._inputs}, {self._outputs} outputs{gated}>"
