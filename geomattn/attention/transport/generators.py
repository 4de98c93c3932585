"""Skew generators and their exponentials: so(4), RoPE, and exp(tX) in closed form."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np
import sympy

from geomattn.arrays import apply, as_arrays, finish, is_exact, require_shapes
from geomattn.bilinear.signs import distinct, generic_signs, nonzero, with_plain_zeros
from geomattn.errors import GeomattnError, NoClosedFormError, suggestion
from geomattn.exact.linear import characteristic_polynomial
from geomattn.exact.zero import vanishes
from geomattn.program.constant import entry_name, first_index

_LAYOUTS = ("half", "interleaved")
# B X Bᵀ computed in floats is skew only up to rounding.
_SKEW_TOLERANCE = 1e-12
_LARGEST_EXACT_BLOCK = 8


class Modes(NamedTuple):
    """exp(tX) = Σ_l cos(t angles[l]) projectors[l] + sin(t angles[l]) turns[l], an angle to each row."""

    angles: Any
    projectors: Any
    turns: Any


def so4_generators() -> tuple[np.ndarray, np.ndarray]:
    r"""Left and right multiplication by the quaternion units $i$, $j$, $k$: a basis of so(4).

    Each squares to $-I$, so $\exp(tJ) = \cos t + J \sin t$. The brackets are
    $[L_i, L_j] = 2L_k$ and $[R_i, R_j] = -2R_k$, cyclically, and $[L_a, R_b] = 0$.

    Returns
    -------
    left, right : integer arrays of shape (3, 4, 4)
        They act on the components $(1, i, j, k)$ of a quaternion.

    Examples
    --------
    >>> left, right = so4_generators()
    >>> (left[0] @ [0, 0, 1, 0]).tolist(), (right[0] @ [0, 0, 1, 0]).tolist()  # ij = k and ji = −k
    ([0, 0, 0, 1], [0, 0, 0, -1])
    """
    product = np.zeros((4, 4, 4), dtype=int)  # product[a, b] holds the components of e_a e_b
    product[0] = product[:, 0] = np.eye(4)
    for a, b, c in ((1, 2, 3), (2, 3, 1), (3, 1, 2)):
        product[a, a, 0], product[a, b, c], product[b, a, c] = -1, 1, -1
    return product[1:].transpose(0, 2, 1), product[:, 1:].transpose(1, 2, 0)


def bracket(first: object, second: object, /) -> np.ndarray:
    """The Lie bracket $[A, B] = AB - BA$ of two matrices, or of batches with shape ``(..., d, d)``.

    Examples
    --------
    >>> left, right = so4_generators()
    >>> bool((bracket(left[0], left[1]) == 2 * left[2]).all()), bool(bracket(left[0], right[1]).any())
    (True, False)
    """
    first, second = as_arrays(first=first, second=second)
    require_shapes(first=(first, "d d"), second=(second, "d d"))
    return finish(first @ second - second @ first)


def geometric_frequencies(count: int, base: object) -> list[sympy.Expr]:
    """base^(−j/count) for j = 0 … count − 1, exactly."""
    (value,) = as_arrays(exact=True, base=base)
    if value.ndim or generic_signs(value) <= 0:
        raise GeomattnError(f"base must be one positive number, but is {base!r}.")
    return [value.item() ** sympy.Rational(-j, count) for j in range(count)]


def require_multiple(size: object, block: int, transport: str) -> int:
    """The head size, if blocks of the given size fill it."""
    if not isinstance(size, numbers.Integral) or size < block or size % block:
        raise GeomattnError(
            f"{transport} acts on blocks of {block}, so the head size must be a positive multiple of "
            f"{block}, but it is {size!r}."
        )
    return int(size)


def rope_generator(
    size: int, *, base: object = 10000, layout: str = "half", exact: bool = False
) -> np.ndarray:
    r"""The skew $X$ for which $q^\top \exp((m - n) X) k$ is the score of rotary position embedding.

    RoPE turns pair $j$ of token $m$ by $+m\theta_j$, with $\theta_j = \mathrm{base}^{-2j/d}$. That is the
    inverse of the frame $\exp(mX)$, so each block of $X$ has rows $(0, \theta_j)$ and $(-\theta_j, 0)$.

    Parameters
    ----------
    size : int
        The head size $d$, even.
    base : number, str or SymPy expression
    layout : {"half", "interleaved"}
        Pair $j$ is the coordinates $(j, j + d/2)$, as in transformers' Llama, or $(2j, 2j + 1)$, as in GPT-J.
    exact : bool
        Return SymPy entries even for a numeric base.

    Examples
    --------
    >>> rope_generator(4, layout="interleaved", exact=True)
    array([[0, 1, 0, 0],
           [-1, 0, 0, 0],
           [0, 0, 0, 1/100],
           [0, 0, -1/100, 0]], dtype=object)
    """
    pairs = require_multiple(size, 2, "RoPE") // 2
    if layout not in _LAYOUTS:
        raise GeomattnError(f"layout {layout!r} is not known. {suggestion(layout, _LAYOUTS)}")
    generator = np.full((size, size), sympy.S.Zero)
    for j, angle in enumerate(geometric_frequencies(pairs, base)):
        first, second = (j, j + pairs) if layout == "half" else (2 * j, 2 * j + 1)
        generator[first, second], generator[second, first] = angle, -angle
    return generator if exact or isinstance(base, str | sympy.Basic) else generator.astype(float)


def skew(generator: np.ndarray, name: str) -> np.ndarray:
    """The generator, freed of rounding and disguised zeros. If it is not skew, the error names the entry."""
    require_shapes(**{name: (generator, "d d")})
    excess = generator + generator.swapaxes(-1, -2)
    if is_exact(generator):
        wrong = nonzero(excess)
    else:
        wrong = abs(excess) > _SKEW_TOLERANCE * abs(generator).max(axis=(-1, -2), keepdims=True)
    if (here := first_index(wrong)) is not None:
        mirror = (*here[:-2], here[-1], here[-2])
        found = " and ".join(f"{entry_name(name, at)} is {generator[at]}" for at in sorted({here, mirror}))
        raise GeomattnError(
            f"{name} is not skew: {found}. Only X with Xᵀ = −X gives a transport that keeps lengths; "
            "(X − Xᵀ)/2 is its skew part."
        )
    return with_plain_zeros(generator) if is_exact(generator) else generator - excess / 2


def exact_modes(generator: np.ndarray, name: str) -> Modes:
    """Split an exact skew matrix into commuting rotations, block by block."""
    matrix, size = sympy.Matrix(generator), len(generator)
    components = matrix.connected_components()
    if (largest := max(map(len, components))) > _LARGEST_EXACT_BLOCK:
        raise _no_closed_form(name, largest)
    blocks = [(rows, _block_modes(matrix[rows, rows], name)) for rows in components]
    count = max(len(found) for _, found in blocks)
    shapes = (count, size), (count, size, size), (count, size, size)
    modes = Modes(*(np.full(shape, sympy.S.Zero) for shape in shapes))
    for rows, found in blocks:
        for index, (angle, projector, turn) in enumerate(found):
            modes.angles[index, rows] = angle
            modes.projectors[index][np.ix_(rows, rows)] = np.array(projector)
            modes.turns[index][np.ix_(rows, rows)] = np.array(turn)
    return modes


def _block_modes(block: sympy.Matrix, name: str) -> list[tuple[sympy.Expr, sympy.Matrix, sympy.Matrix]]:
    square, identity = (-block * block).expand(), sympy.eye(block.rows)
    is_isoclinic = all(map(vanishes, square - square[0, 0] * identity))
    found = [square[0, 0]] if is_isoclinic else _eigenvalues(square, name)
    # Both a difference of two and each one itself are divided by.
    squared_angles = [sympy.S.Zero if vanishes(value) else value for value in distinct(found)]
    modes = []
    for value in squared_angles:
        projector = identity
        for other in squared_angles:
            if other != value:
                projector = (projector * (square - other * identity)).expand() / sympy.expand(value - other)
        # Either root serves, since the turn changes sign with the angle.
        angle = sympy.powdenest(sympy.sqrt(sympy.factor_terms(value)), force=True)
        modes.append((angle, projector, block * projector / angle if value != 0 else 0 * identity))
    return modes


def _eigenvalues(square: sympy.Matrix, name: str) -> list[sympy.Expr]:
    polynomial = characteristic_polynomial(np.array(square))
    factors = sympy.factor_list(polynomial.as_expr(), polynomial.gen)[1]
    if any(sympy.degree(factor, polynomial.gen) > 2 for factor, _ in factors):
        raise _no_closed_form(name, square.rows)
    return [root for factor, _ in factors for root in sympy.roots(factor, polynomial.gen)]


def _no_closed_form(name: str, size: int) -> NoClosedFormError:
    return NoClosedFormError(
        f"{name} couples {size} coordinates, and no closed form was found for its exponential. "
        "Use floats, or a generator that splits into blocks of size at most 5."
    )


def float_modes(generator: np.ndarray) -> Modes:
    """The same split in floats, with one mode for each eigenvector of the Hermitian matrix iX."""
    rates, vectors = np.linalg.eigh(1j * generator)
    outer = vectors.T[:, :, None] * vectors.T.conj()[:, None, :]
    return Modes(np.broadcast_to(rates[:, None], generator.shape), outer.real, outer.imag)


def rotation(generator: object, angle: object = 1) -> np.ndarray:
    r"""The rotation $\exp(tX)$ of a skew generator $X$.

    Exact input gives a closed form, $\sum_j \Pi_j (\cos t\theta_j + X \sin(t\theta_j)/\theta_j)$, where
    $\Pi_j$ projects on the planes that turn at the rate $\theta_j$. It exists whenever $X$ splits into
    blocks of size at most 5. Floats have no such limit.

    Parameters
    ----------
    generator : array of shape (..., d, d)
    angle : number, str, SymPy expression, or an array of shape (...)
        The factor $t$.

    Examples
    --------
    >>> rotation([[0, -1], [1, 0]], "t").tolist()
    [[cos(t), -sin(t)], [sin(t), cos(t)]]
    >>> rotation([[0, -1], [1, 0]], [0.1, 0.2, 0.3]).shape
    (3, 2, 2)
    """
    generator, angle = as_arrays(generator=generator, angle=angle)
    require_shapes(generator=(generator, "d d"), angle=(angle, ""))
    return exponential(skew(generator, "generator"), angle)


def exponential(generator: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """exp(angle · generator) for arrays that were read and checked."""
    if not is_exact(generator):
        rates, vectors = np.linalg.eigh(1j * generator)
        phases = np.exp(-1j * angle[..., None] * rates)
        return ((vectors * phases[..., None, :]) @ vectors.conj().swapaxes(-1, -2)).real
    if generator.ndim > 2:
        shape = np.broadcast_shapes(generator.shape[:-2], angle.shape)
        generators = np.broadcast_to(generator, shape + generator.shape[-2:])
        angles = np.broadcast_to(angle, shape)
        found = [exponential(generators[index], np.array(angles[index])) for index in np.ndindex(shape)]
        return np.array(found).reshape(generators.shape)
    modes = exact_modes(generator, "generator")
    phases = (angle[..., None, None] * modes.angles)[..., None]
    return (apply("cos", phases) * modes.projectors + apply("sin", phases) * modes.turns).sum(axis=-3)
