"""One attention head with fixed keys and values, as a map of its query."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from geomattn import ops
from geomattn.attention.gate import Gate, check_input
from geomattn.attention.scores import is_method, read_mask, read_scale, with_masked_zeros
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import Constant
from geomattn.program.traced import Traced


class Head:
    r"""$y = V^\top a$ with $a = \operatorname{softmax}(\mathrm{scale}\; K g\, q)$, times an optional gate.

    Call it on a query, or on a batch of shape ``(..., d)``. Entries may be numbers, SymPy
    expressions, or formulas in strings.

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
    gate, gate_bias, gate_strength
        $W$, $b$ and $\alpha$ in the factor $1 + \alpha(\sigma(Wq + b) - 1)$. One row of $W$ gates the
        whole head; a row for each output gates each entry.

    Examples
    --------
    >>> head = Head(keys=[[0], [1]], values=[[0, 2], [4, 2]])
    >>> head([0]), head.weights([0])
    (array([2., 2.]), array([0.5, 0.5]))
    """

    def __init__(
        self,
        keys: Any,
        values: Any,
        *,
        scale: Any = None,
        metric: Any = None,
        mask: Any = None,
        gate: Any = None,
        gate_bias: Any = None,
        gate_strength: Any = None,
    ) -> None:
        symbols = symbols_in(keys, values, scale, metric, gate, gate_bias, gate_strength)
        all_keys = Constant(keys, "keys", ndim=2, symbols=symbols)
        all_values = Constant(values, "values", ndim=2, symbols=symbols)
        count, size = all_keys.shape
        if len(all_values) != count:
            raise GeomattnError(
                f"values has {len(all_values)} rows, but keys has {count}. Give one value for each key."
            )
        self._mask = read_mask(mask, count, "key")
        # Masked keys take no part, so they are left out of the algebra.
        self._keys, self._values = all_keys[self._mask], all_values[self._mask]
        self._all_values = all_values
        self._scale = read_scale(scale, size, symbols)
        self._metric = None if metric is None else Constant(metric, "metric", ndim=2, symbols=symbols)
        if self._metric is not None and self._metric.shape != (size, size):
            raise GeomattnError(f"metric has shape {self._metric.shape}, but the keys need ({size}, {size}).")
        self._gate = Gate.optional(
            gate, gate_bias, gate_strength, symbols, inputs=size, outputs=all_values.shape[1]
        )

    @on_any_input
    def __call__(self, query: Any) -> Any:
        attended = self._positive_weights
        output = attended(query) @ self._values if attended else self.weights(query) @ self._all_values
        return output if self._gate is None else self._gate(query, output)

    @on_any_input
    def weights(self, query: Any) -> Any:
        """The weight $a_i$ of each key; zero where it is masked.

        >>> Head([[0], [1], [2]], [[1], [2], [3]], mask=[True, True, False]).weights([0])
        array([0.5, 0.5, 0. ])
        """
        return with_masked_zeros(self._attended_weights(query), self._mask)

    @property
    def _attended_weights(self) -> _AttendedWeights:
        return _AttendedWeights(self)

    @property
    def _positive_weights(self) -> _AttendedWeights | None:
        """None if ``weights`` was overridden, so that nothing is known of them."""
        return self._attended_weights if is_method(self.weights, Head.weights) else None

    def hull_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(q)\}$, or None if the gate varies.

        The output stays in the affine hull of the values, or its image under a constant gate.
        ``parameters`` maps SymPy symbols to their values.

        >>> Head([[0], [1], [2]], [[0, 0], [1, 1], [2, 2]]).hull_bound({})
        1
        """
        if self._gate is None or self._gate.is_constant(parameters):
            return self._values.rank_bound(parameters, affine=True)
        return None

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int:
        r"""A bound on $\operatorname{rank} \partial y / \partial q$.

        The output depends on the query only through differences of logits, and the gate's logits.

        >>> Head([[0, 0], [1, 1], [2, 2]], [[0, 0], [1, 0], [0, 1]]).rank_bound({})
        1
        """
        through_weights = min(
            self._attended_weights.rank_bound(parameters), self._values.rank_bound(parameters, affine=True)
        )
        if self._gate is None or self._gate.is_constant(parameters):
            return through_weights
        bound = through_weights + self._gate.weights.rank_bound(parameters)
        if self._metric is not None or len(self._keys) > 2 * self._keys.shape[1]:
            return bound
        rows = np.concatenate([self._keys.exact[1:] - self._keys.exact[0], self._gate.weights.exact])
        return min(bound, Constant(rows, "keys").rank_bound(parameters))

    def __repr__(self) -> str:
        gated = ", gated" * (self._gate is not None)
        size, outputs = self._keys.shape[1], self._values.shape[1]
        return f"<Head of {len(self._mask)} keys of size {size}, {outputs} outputs{gated}>"


class _AttendedWeights:
    """The weights of the keys that are not masked: all positive, as a weight manifold needs."""

    def __init__(self, head: Head) -> None:
        self._head = head

    def __call__(self, query: Traced) -> Traced:
        head = self._head
        check_input(query, head._keys.shape[1], "the query", "keys")
        lowered = query if head._metric is None else query @ head._metric.T
        return ops.softmax((lowered * head._scale) @ head._keys.T)

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int:
        head = self._head
        if head._scale.exact.item().xreplace(parameters) == 0:
            return 0
        bound = head._keys.rank_bound(parameters, affine=True)
        return bound if head._metric is None else min(bound, head._metric.rank_bound(parameters))
