"""PaTESO: transport on blocks of four, as a left and a right multiplication by unit quaternions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import sympy

from geomattn import ops
from geomattn.arrays import is_exact, require_shapes
from geomattn.attention.sequence import total
from geomattn.attention.transport.angles import tidied
from geomattn.attention.transport.generators import geometric_frequencies, require_multiple, so4_generators
from geomattn.attention.transport.positions import SYMPLECTIC, AngleForm, in_the_plane
from geomattn.bilinear.signs import nonzero
from geomattn.errors import GeomattnError, suggestion
from geomattn.numeric.direct import call_on_any
from geomattn.program.constant import Constant
from geomattn.program.traced import Traced

_UNITS = ("i", "j", "k")
_ONE = Constant(np.eye(4), "the identity")
_LEFT, _RIGHT = (
    {unit: Constant(matrix, "a quaternion unit") for unit, matrix in zip(_UNITS, side)}
    for side in so4_generators()
)

# A rotation for every pair of tokens, as coefficients of a few constant matrices.
Terms = list[tuple[Traced, Constant]]


class PaTESO:
    r"""The transport $P_{n \to m} = \exp(\Delta p \cdot J_L) \exp(\lambda \Omega_{nm} J_R)$ on blocks of 4.

    $\Delta p = p_m - p_n$. With one left unit, $\Delta p \cdot J_L = (\omega \cdot \Delta p) J$ and only the
    right factor has holonomy. With one for each axis it is $\omega_x \Delta x J_x + \omega_y \Delta y J_y$.
    Calling it on ``(source, target)`` gives the matrix.

    Parameters
    ----------
    size : int
        The head size, a multiple of 4.
    frequencies : array of shape (blocks, 2) or (blocks,), optional
        $(\omega_x, \omega_y)$ for each block. A single $f_b$ stands for $(f_b, (-1)^b f_b)$, so that the
        blocks see both diagonals of the plane. The default is $f_b = 10000^{-b/\mathrm{blocks}}$.
    coupling : number, str, SymPy expression, or one for each block
        $\lambda$.
    form : str, SymPy expression or callable
        $\Omega_{nm}$: a formula in ``x_n, y_n, x_m, y_m``, or a function of those four arrays written with
        `geomattn.ops`. The default, the symplectic form, is this project's choice.
    left : "i", "j", "k", or a pair of them
        The unit that multiplies from the left: one for both axes, or one for each.
    right : "i", "j" or "k"
        The unit that multiplies from the right.

    Examples
    --------
    >>> transport = PaTESO(4, frequencies=[["w", 0]], coupling="lambda")
    >>> transport([0, 1], [2, 0])[:, 0].tolist()
    [cos(2*lambda - 2*w), -sin(2*lambda - 2*w), 0, 0]
    >>> PaTESO(8)(np.zeros((5, 2)), [1, 1]).shape
    (5, 8, 8)
    """

    def __init__(
        self,
        size: int,
        *,
        frequencies: object = None,
        coupling: object = 1,
        form: object = SYMPLECTIC,
        left: object = "i",
        right: str = "i",
    ) -> None:
        self.size = require_multiple(size, 4, "PaTESO")
        self._blocks = self.size // 4
        self._frequencies = _read_frequencies(frequencies, self._blocks)
        couplings = Constant(coupling, "coupling")
        if couplings.shape not in ((), (self._blocks,)):
            raise GeomattnError(
                f"coupling must be one number, or one for each of the {self._blocks} blocks, "
                f"but has shape {couplings.shape}."
            )
        self._couplings = Constant(np.broadcast_to(couplings.entries, self._blocks), "coupling")
        self._form = AngleForm(form)
        pair = left if isinstance(left, list | tuple) and len(left) == 2 else (left, left)
        self._left = [_unit(_LEFT, unit, "left") for unit in pair]
        self._right = _unit(_RIGHT, right, "right")

    def __repr__(self) -> str:
        return f"<PaTESO of size {self.size}>"

    def __call__(self, source: object, target: object, /) -> np.ndarray:
        """The matrix from ``source`` to ``target``, of shape ``(..., size, size)``.

        A position is a number, or an array whose last axis holds its 1 or 2 coordinates.
        """
        start, end = _read_point(source, "source"), _read_point(target, "target")
        require_shapes(source=(start.entries, "2"), target=(end.entries, "2"))

        def blocks(like: Traced, _: Traced) -> Traced:
            angles = self._form(start, end, like)
            found = []
            for block in range(self._blocks):
                factors = self._left_terms(block, start, end, like), self._right_terms(block, angles)
                left, right = (total(c[..., None, None] * unit for c, unit in terms) for terms in factors)
                found.append(left @ right)
            return ops.stack(found)

        found = tidied(call_on_any(blocks, start, end))
        matrix = np.full((*found.shape[1:-2], self.size, self.size), sympy.S.Zero if is_exact(found) else 0.0)
        for block, entries in enumerate(found):
            matrix[..., _span(block), _span(block)] = entries
        return matrix

    def _right_terms(self, block: int, angles: Traced) -> Terms:
        return _exponential(angles * self._couplings[block], self._right)

    def _left_terms(self, block: int, start: Constant, end: Constant, like: Traced) -> Terms:
        frequencies = self._frequencies[block]
        steps = (like.like(end) - start) * frequencies
        if self._left[0] is self._left[1]:
            return _exponential(steps.sum(-1), self._left[0])
        # exp(θ·J) = cos|θ| + (sin|θ|/|θ|) θ·J. Where θ = 0, stand 1 in for |θ| and put cos 0 back.
        has_formulas = is_exact(start.entries) or is_exact(end.entries)
        moves = nonzero(end.exact - start.exact) if has_formulas else end.entries != start.entries
        still = Constant(~(moves & nonzero(frequencies.entries)).any(axis=-1), "θ = 0")
        length = ops.sqrt((steps * steps).sum(-1) + still)
        cosine, sinc = ops.cos(length) * (1 - like.like(still)) + still, ops.sin(length) / length
        return [(cosine, _ONE), (sinc * steps[..., 0], self._left[0]), (sinc * steps[..., 1], self._left[1])]


class PaTESOScores(PaTESO):
    """PaTESO as a head uses it: one number for each pair of tokens, and no matrix."""

    def scores(self, queries: Traced, keys: Traced, targets: Constant, sources: Constant) -> Traced:
        """qᵀPk for every pair of rows."""
        start, end = sources[..., None, :, :], targets[..., :, None, :]
        angles = self._form(start, end, queries)
        if self._left[0] is self._left[1]:
            # exp((ω·Δp) J) splits into a factor for each token, as RoPE does.
            origin = targets[..., -1:, :]
            queries, keys = self._turned(queries, targets, origin), self._turned(keys, sources, origin)
            return total(
                _bilinear(queries[..., columns], right, keys[..., columns])
                for right, columns in self._by_coupling(angles)
            )
        return total(
            factor * _bilinear(queries[..., _span(block)] @ unit, right, keys[..., _span(block)])
            for right, columns in self._by_coupling(angles)
            for block in columns[::4] // 4
            for factor, unit in self._left_terms(block, start, end, queries)
        )

    def _by_coupling(self, angles: Traced) -> Iterator[tuple[Terms, np.ndarray]]:
        """Each distinct right factor, with the coordinates that share it."""
        for coupling in dict.fromkeys(self._couplings.entries):
            shared = self._couplings.entries == coupling
            yield self._right_terms(int(shared.argmax()), angles), np.flatnonzero(shared.repeat(4))

    def _turned(self, vectors: Traced, positions: Constant, origin: Constant) -> Traced:
        angles = (vectors.like(origin) - positions) @ self._frequencies.T
        terms = _exponential(angles[..., np.arange(self.size) // 4], self._left[0])
        return total(factor * _on_blocks(unit, vectors) for factor, unit in terms)


def _exponential(angles: Traced, unit: Constant) -> Terms:
    return [(ops.cos(angles), _ONE), (ops.sin(angles), unit)]


def _on_blocks(unit: Constant, vectors: Traced) -> Traced:
    return vectors if unit is _ONE else (vectors.reshape(-1, 4) @ unit.T).reshape(vectors.shape)


def _bilinear(queries: Traced, terms: Terms, keys: Traced) -> Traced:
    return total(factor * (queries @ _on_blocks(unit, keys).swapaxes(-1, -2)) for factor, unit in terms)


def _span(block: int) -> slice:
    return slice(4 * block, 4 * block + 4)


def _unit(side: dict[str, Constant], unit: object, name: str) -> Constant:
    if not isinstance(unit, str) or unit not in side:
        raise GeomattnError(f"{name} must name a quaternion unit, but is {unit!r}. {suggestion(unit, side)}")
    return side[unit]


def _read_point(position: object, name: str) -> Constant:
    point = Constant(position, name)
    return in_the_plane(point if point.ndim else point[None])


def _read_frequencies(frequencies: object, blocks: int) -> Constant:
    given = Constant(
        geometric_frequencies(blocks, 10000) if frequencies is None else frequencies, "frequencies"
    )
    if given.shape == (blocks,):
        return Constant([[f, (-1) ** b * f] for b, f in enumerate(given.exact)], "frequencies")
    if given.shape != (blocks, 2):
        raise GeomattnError(
            f"frequencies must have shape ({blocks},) or ({blocks}, 2), a row for each block of four, "
            f"but has shape {given.shape}."
        )
    return given
