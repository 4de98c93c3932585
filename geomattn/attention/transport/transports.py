"""How a head carries a key to the query, between orthonormal frames: along a generator, or by a sandwich."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from geomattn import ops
from geomattn.attention.sequence import total
from geomattn.attention.transport.generators import Modes, exact_modes, float_modes, rope_generator, skew
from geomattn.attention.transport.positions import SYMPLECTIC, AngleForm
from geomattn.bilinear.signs import nonzero
from geomattn.errors import GeomattnError, NoClosedFormError
from geomattn.lazy import lazy, without_caches
from geomattn.program.constant import Constant
from geomattn.program.traced import Traced


class Transport(Protocol):
    """A rotation U for each pair of positions."""

    def scores(self, queries: Traced, keys: Traced, targets: Constant, sources: Constant) -> Traced:
        """qᵀUk of shape (..., m, n), for m queries at ``targets`` and n keys at ``sources``."""


class SkewGenerator:
    """A constant skew matrix X, and exp(tX) for many t at once, with no matrix for any one of them."""

    def __init__(self, generator: object, size: int) -> None:
        given = Constant(generator, "generator", ndim=2)
        if given.shape != (size, size):
            raise GeomattnError(
                f"generator has shape {given.shape}, but the head's queries have size {size}."
            )
        self._matrix = Constant(skew(given.entries, "generator"), "generator")

    @lazy
    def _exact(self) -> list[Modes] | NoClosedFormError:
        try:
            return _as_constants(exact_modes(self._matrix.exact, "generator"))
        except NoClosedFormError as error:
            return error

    @lazy
    def _rounded(self) -> list[Modes]:
        return _as_constants(float_modes(self._matrix.entries.astype(float)))

    def _modes(self, like: Traced) -> list[Modes]:
        if not isinstance(self._exact, NoClosedFormError):
            return self._exact
        if like.holds_floats and not self._matrix.free_symbols:
            return self._rounded
        raise NoClosedFormError(
            f"{self._exact} A manifold needs that closed form; a forward pass on floats does not. "
            "A flat transport can also be given as frames=rotation(generator, positions)."
        )

    def turn(self, vectors: Traced, amounts: Traced) -> Traced:
        """exp(tX) v for each row v, with its own t."""
        return total(
            ops.cos(amounts[..., None] * angles) * (vectors @ projector.T)
            + ops.sin(amounts[..., None] * angles) * (vectors @ turn.T)
            for angles, projector, turn in self._modes(vectors)
        )

    def bilinear(self, queries: Traced, keys: Traced, amounts: Traced) -> Traced:
        """qᵀ exp(tX) k for each pair of rows, with its own t."""

        def terms(angles: Constant, projector: Constant, turn: Constant) -> Iterator[Traced]:
            parts = (keys @ projector.T).swapaxes(-1, -2), (keys @ turn.T).swapaxes(-1, -2)
            for angle in dict.fromkeys(angles.entries):
                rows = np.flatnonzero(angles.entries == angle)
                phases = amounts * angles[rows[0]]
                for wave, part in zip((ops.cos, ops.sin), parts):
                    yield wave(phases) * (queries[..., rows] @ part[..., rows, :])

        return total(term for mode in self._modes(queries) for term in terms(*mode))

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


class Flat:
    """U = exp((p_m − p_n) X), or the identity if there is no generator."""

    def __init__(self, size: int, *, generator: object = None) -> None:
        self._generator = None if generator is None else SkewGenerator(generator, size)

    def check(self, positions: Constant) -> None:
        if self._generator is not None and nonzero(positions.entries[..., 1]).any():
            raise GeomattnError(
                "positions are 2-D, but RoPE and a flat generator need one number for each token. "
                'For positions in the plane use transport="pateso".'
            )

    def scores(self, queries: Traced, keys: Traced, targets: Constant, sources: Constant) -> Traced:
        if self._generator is not None:
            self.check(targets)
            self.check(sources)
            # Only differences matter. From the last query, its own turn is the identity.
            origin = queries.like(targets[..., -1:, 0])
            queries = self._generator.turn(queries, origin - targets[..., 0])
            keys = self._generator.turn(keys, origin - sources[..., 0])
        return queries @ keys.swapaxes(-1, -2)


class Rope(Flat):
    """The flat transport of rotary position embedding, on the first ``rotary_size`` coordinates."""

    def __init__(
        self, size: int, *, base: object = None, layout: str | None = None, rotary_size: object = None
    ) -> None:
        if rotary_size is None:
            turned = size
        elif isinstance(rotary_size, int | np.integer) and rotary_size in range(2, size + 1, 2):
            turned = int(rotary_size)
        else:
            raise GeomattnError(
                f"rotary_size must be even, from 2 to the head size {size}, but is {rotary_size!r}."
            )
        base, layout = 10000 if base is None else base, "half" if layout is None else layout
        generator = rope_generator(turned, base=base, layout=layout, exact=True)
        super().__init__(size, generator=np.pad(generator, (0, size - turned)))


class Sandwich:
    """U = exp(λ Ω_nm X), with Ω_nm a number for each pair of positions."""

    def __init__(
        self, size: int, *, generator: object = None, coupling: object = 1, form: object = SYMPLECTIC
    ) -> None:
        if generator is None:
            raise GeomattnError('transport="sandwich" needs a generator: a skew matrix of the head\'s size.')
        self._generator = SkewGenerator(generator, size)
        self._coupling = Constant(coupling, "coupling", ndim=0)
        self._form = AngleForm(form)

    def scores(self, queries: Traced, keys: Traced, targets: Constant, sources: Constant) -> Traced:
        angles = self._form(sources[..., None, :, :], targets[..., :, None, :], queries)
        return self._generator.bilinear(queries, keys, angles * self._coupling)


def _as_constants(modes: Modes) -> list[Modes]:
    return [Modes(*(Constant(part, "generator") for part in mode)) for mode in zip(*modes)]
