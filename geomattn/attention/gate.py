"""Sigmoid gates on a map's output."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.projection import read_bias
from geomattn.attention.sequence import check_input
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import Constant, as_array
from geomattn.program.steps import Parameters
from geomattn.program.symbolic import is_symbolic_array, read_weights
from geomattn.program.traced import Traced
from geomattn.program.tracing import call, states


class Gate:
    """Multiplies y by 1 + α (σ(W x + b) − 1). W has one row for all of y, or one for each entry."""

    def __init__(
        self, weights: object, bias: object, strength: object, symbols: Sequence[sympy.Symbol]
    ) -> None:
        rows = read_weights(weights, "gate") if is_symbolic_array(weights) else as_array(weights, "gate")
        self.weights = read_weights(rows[None] if rows.ndim == 1 else rows, "gate", ndim=2, symbols=symbols)
        self.strength = Constant(
            1 if strength is None else strength, "gate_strength", ndim=0, symbols=symbols
        )
        self.bias = None
        if bias is not None:
            is_number = not is_symbolic_array(bias) and not as_array(bias, "gate_bias").ndim
            self.bias = read_bias([bias] if is_number else bias, "gate_bias", symbols)
            if self.bias.shape[0] not in (1, self.weights.shape[0]):
                raise GeomattnError(
                    f"gate_bias has {self.bias.shape[0]} entries, but gate has {self.weights.shape[0]} rows. "
                    "Give one bias for each row, or one for all."
                )

    @classmethod
    def optional(
        cls,
        weights: object,
        bias: object,
        strength: object,
        symbols: Sequence[sympy.Symbol],
        *,
        inputs: int,
        outputs: int,
    ) -> Gate | None:
        """The gate of a head with these sizes, or None if it was given none."""
        if weights is None:
            for name, value in (("gate_bias", bias), ("gate_strength", strength)):
                if value is not None:
                    raise GeomattnError(
                        f"{name} was given, but there is no gate. Give gate, or leave {name} out."
                    )
            return None
        gate = cls(weights, bias, strength, symbols)
        gate.check(inputs, outputs)
        return gate

    def check(self, inputs: int, outputs: int) -> None:
        if self.weights.shape not in ((1, inputs), (outputs, inputs)):
            raise GeomattnError(
                f"gate has shape {self.weights.shape}, but must be ({outputs}, {inputs}) to gate each "
                f"output, or (1, {inputs}) to gate them all at once."
            )

    def logits(self, x: Traced) -> Traced:
        return x @ self.weights.T if self.bias is None else x @ self.weights.T + self.bias

    def __call__(self, x: Traced, y: Traced) -> Traced:
        strength = self.strength.exact.item()
        if strength == 0:
            return y
        opening = ops.sigmoid(self.logits(x))
        return y * (opening if strength == 1 else opening * self.strength + (1 - strength))

    def is_constant(self, parameters: Parameters) -> bool:
        is_zero = isinstance(self.weights, Constant) and not self.weights.rank_bound(parameters)
        return is_zero or self.strength.exact.item().xreplace(parameters) == 0


class Gated:
    r"""Any map $y(x)$ times a gate: $y \odot (1 + \alpha(\sigma(Wx + b) - 1))$.

    ``gate`` is $W$: one row gates the whole output, a row for each output gates each entry.

    >>> plane = lambda x: ops.stack([x[0], x[1], 1 + x[0] + x[1]])
    >>> Gated(plane, [[1, 0], [0, 1], [1, -1]])([0, 0])
    array([0. , 0. , 0.5])
    """

    def __init__(
        self,
        map: Callable[[Traced], object],
        gate: object,
        *,
        gate_bias: object = None,
        gate_strength: object = None,
    ) -> None:
        if not callable(map):
            raise GeomattnError(f"map must be a function of one vector, but got {map!r:.60}.")
        self._map = map
        self._gate = Gate(gate, gate_bias, gate_strength, symbols_in(gate, gate_bias, gate_strength))

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        check_input(x, self._gate.weights.shape[1], "the input", "gate")
        y = call(self._map, x)
        y = y if y.ndim else y[np.newaxis]
        self._gate.check(x.shape[-1], y.shape[-1])
        return self._gate(x, y)

    def hull_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(x)\}$: the map's own if the gate is constant, else None.

        A constant gate is linear, so it cannot enlarge the image's affine hull.

        >>> from geomattn import Head
        >>> head = Head([[0], [1]], [[1, 0], [0, 1]])
        >>> Gated(head, [[0]]).hull_bound({}), Gated(head, [[1]]).hull_bound({})
        (1, None)
        """
        return (
            stated_bound(self._map, "hull_bound", parameters) if self._gate.is_constant(parameters) else None
        )


def stated_bound(function: object, name: str, parameters: Parameters) -> int | None:
    """A map may bound its own rank, and the dimension of its image's affine hull."""
    return getattr(function, name)(parameters) if states(function, name) else None
