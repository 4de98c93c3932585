"""What all heads share: a norm before them, a scale and a mask on their scores, a gate after them."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.display import head_latex
from geomattn.attention.gate import Gate
from geomattn.attention.sequence import check_input, require_tokens
from geomattn.errors import GeomattnError
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import Constant, as_array
from geomattn.program.moves import is_symbolic, require_known
from geomattn.program.operations import read_mask, with_mask
from geomattn.program.steps import Parameters, Primitive, Program, Recorder, Step
from geomattn.program.structure import Structure
from geomattn.program.traced import Traced
from geomattn.program.tracing import call, trace

Layer = Callable[[Traced], object]


class BaseHead:
    """A map of one token: norm it, weigh the keys that it may attend, mix their values, and gate the result.

    A kind of head supplies `_weights` and `_mix`. Its keys are ``fixed_keys`` that never move, or else
    those of the ``context`` and then the token's own.
    """

    # For errors: what the input is called, and what fixes its size.
    _INPUT: ClassVar[tuple[str, str]]

    def __init__(
        self,
        symbols: Sequence[sympy.Symbol],
        *,
        inputs: int,
        outputs: int,
        key_size: int,
        fixed_keys: int | None = None,
        context: Constant | Traced | None = None,
        scale: object,
        mask: object,
        norm: Layer | None,
        gate: object,
        gate_bias: object,
        gate_strength: object,
    ) -> None:
        if norm is not None and not callable(norm):
            raise GeomattnError(f"norm must be a function such as LayerNorm(), but got {norm!r:.60}.")
        self._inputs, self._outputs, self._norm = inputs, outputs, norm
        self._count = fixed_keys or 1 + (0 if context is None else context.shape[0])
        self._mask = _read_row(mask, self._count, "key" if fixed_keys else "token (the moving one last)")
        self._has_mask = mask is not None
        # Masked tokens take no part, so they are left out of the algebra.
        self._whole_context = context
        self._context = context
        if context is not None and not self._mask[:-1].all():
            self._context = context[self._mask[:-1]] if self._mask[:-1].any() else None
        scale = 1 / sympy.sqrt(key_size) if scale is None else scale
        self._scale = Constant(scale, "scale", ndim=0, symbols=symbols)
        self._gate = Gate.optional(gate, gate_bias, gate_strength, symbols, inputs=inputs, outputs=outputs)

    @abstractmethod
    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        """The weights of the keys that are not masked. The tokens are normed, and none of them is masked."""

    @abstractmethod
    def _mix(self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray) -> Traced:
        """The weighted sum of the values at which ``attended`` is True."""

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        """The output for a token ``x``, or for each of a batch."""
        return self._output(x)

    @on_any_input
    def weights(self, x: Traced) -> Traced:
        """The weight $a_j$ of each key, the moving token's own last; zero where it is masked.

        >>> from geomattn import SelfAttention
        >>> SelfAttention([[1]], [[1]], [[1]], context=[[2], [3]], mask=[True, False, True]).weights([0])
        array([0.5, 0. , 0.5])
        """
        weights = self._weights(*self._tokens(x, self._context))
        if self._mask.all():
            return weights
        padded = ops.concatenate([weights, np.zeros((*weights.shape[:-1], 1))], axis=-1)
        return padded[..., np.where(self._mask, np.cumsum(self._mask) - 1, -1)]

    _own_weights = weights

    @property
    def _has_own_weights(self) -> bool:
        """False if a user overrode ``weights``: then they need not obey the mask, nor sum to 1."""
        return self.weights == self._own_weights

    def hull_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(x)\}$, or None if the gate varies.

        Whatever the scores, the output stays in the affine hull of fixed values, or in $W_V$'s row space.
        ``parameters`` maps SymPy symbols to their values.

        >>> from geomattn import Head
        >>> Head([[0], [1], [2]], [[0, 0], [1, 1], [2, 2]]).hull_bound({})
        1
        """
        if self._gate is not None and not self._gate.is_constant(parameters):
            return None
        return Structure(_with_any_logits(trace(self._output, (self._inputs,))), parameters).hull

    def rank_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\operatorname{rank} \partial y / \partial x$: the narrowest place in the head.

        A softmax sees only differences of its logits.

        >>> from geomattn import Head
        >>> Head([[0, 0], [1, 1], [2, 2]], [[0, 0], [1, 0], [0, 1]]).rank_bound({})
        1
        """
        return Structure(trace(self._output, (self._inputs,)), parameters).rank()

    def _repr_latex_(self) -> str:
        return head_latex(self)

    def _output(self, x: Traced) -> Traced:
        if self._has_own_weights:
            token, context = self._tokens(x, self._context)
            weights, attended = self._weights(token, context), self._mask
        else:
            token, context = self._tokens(x, self._whole_context)
            weights, attended = x.like(self.weights(x)), np.ones_like(self._mask)
        return self._gated(token, self._mix(weights, token, context, attended))

    def _tokens(self, x: Traced, context: Constant | Traced | None) -> tuple[Traced, Traced | None]:
        check_input(x, self._inputs, *self._INPUT)
        return self._normed(x), None if context is None else self._normed(x.like(context))

    def _normed(self, tokens: Traced) -> Traced:
        normed = tokens if self._norm is None else call(self._norm, tokens)
        if normed.shape[-1:] != tokens.shape[-1:]:
            raise GeomattnError(
                f"norm turned shape {tokens.shape} into {normed.shape}. It must keep the size of each token."
            )
        return normed

    def _gated(self, tokens: Traced, outputs: Traced) -> Traced:
        return outputs if self._gate is None else self._gate(tokens, outputs)

    # A whole sequence

    def _sequence(self, tokens: Traced) -> Traced:
        require_tokens(tokens.shape, "tokens", self._inputs)
        return self._normed(tokens)

    def _pattern(self, scores: Traced, mask: object, causal: bool) -> Traced:
        """Weights from scaled scores of shape (..., n, n). With no ``mask``, the head's own holds."""
        if not isinstance(causal, bool | np.bool_):
            raise GeomattnError(f"causal must be True or False, but is {causal!r}.")
        if mask is None and self._has_mask:
            mask = self._mask
        if mask is not None:
            shape = as_array(mask, "mask").shape
            fits = all(size in (1, full) for size, full in zip(shape[::-1], scores.shape[::-1]))
            if not fits or len(shape) > scores.ndim or shape[-1:] != scores.shape[-1:]:
                raise GeomattnError(
                    f"mask has shape {shape}, but the weights have shape {scores.shape}. "
                    "Give a mask with an entry for each key, or with a row of those for each token."
                )
        require_known(scores.shape[-1:] if causal else (), "a causal mask")
        visible = np.tri(scores.shape[-1], dtype=bool) if causal else None
        return ops.softmax(with_mask(scores, mask), mask=visible)


def _with_any_logits(program: Program) -> Program:
    """Each softmax reads an input of its own."""
    recorder, numbers = Recorder(), itertools.count(1)

    def freed(step: Step, copy: Step) -> Step:
        if step.primitive is not Primitive.SOFTMAX:
            return copy
        logits = recorder.step(Primitive.INPUT, [], step.shape, next(numbers))
        return recorder.step(Primitive.SOFTMAX, [logits], step.shape, step.option)

    return program.rewritten(freed, recorder)


def _read_row(mask: object, count: int, unit: str) -> np.ndarray:
    """Which of ``count`` keys may be attended, as booleans. One True stands for a symbolic count."""
    if mask is None:
        return np.ones(1 if is_symbolic((count,)) else count, dtype=bool)
    require_known((count,), "a mask")
    array = read_mask(mask)
    if array.ndim and array.size and not array.any(axis=-1).all():
        raise GeomattnError(f"mask has a fully masked row: no {unit} may be attended. Set an entry to True.")
    if array.shape not in ((count,), (1, count)):
        raise GeomattnError(
            f"mask has shape {array.shape}, but must be ({count},): one row, with an entry for each {unit}."
        )
    return array.reshape(count)
