"""A frame for each token, the metric that makes it orthonormal, and transport between frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomattn.arrays import as_arrays, is_exact, require_shapes
from geomattn.attention.transport.angles import tidied
from geomattn.attention.transport.generators import exponential, skew
from geomattn.errors import GeomattnError
from geomattn.exact import linear
from geomattn.lazy import lazy, without_caches
from geomattn.numeric.balancing import balance_axis, first_dependent
from geomattn.program.constant import Constant, entry_name
from geomattn.program.traced import Traced


def inverse_frames(frames: np.ndarray, name: str) -> np.ndarray:
    """The inverse of each frame in an array of shape (..., d, d). A singular one is refused by its index."""
    require_shapes(**{name: (frames, "d d")})
    if not is_exact(frames):
        # A frame may stretch its axes very differently and still have an accurate inverse.
        if (index := first_dependent(balance_axis(balance_axis(frames, -2), -1))) is not None:
            raise _singular(name, index)
        return np.linalg.inv(frames)
    inverses = np.empty_like(frames)
    for index in np.ndindex(frames.shape[:-2]):
        if (inverse := linear.inverse(frames[index])) is None:
            raise _singular(name, index)
        inverses[index] = inverse
    return inverses if linear.is_rational(inverses) else tidied(inverses)


def _singular(name: str, index: tuple[int, ...]) -> GeomattnError:
    return GeomattnError(
        f"{entry_name(name, index)} is singular: its columns are linearly dependent, so it gives no "
        "metric and no transport. A frame must be an invertible matrix."
    )


class TokenFrames:
    """A frame for each token: matrices of shape (..., n, d, d), or multiples of I of shape (n, 1, 1)."""

    def __init__(self, frames: Constant, inverses: Constant) -> None:
        self._frames = frames
        self._inverses = inverses
        self.shape = frames.shape[:-2]

    @classmethod
    def read(cls, frames: object, size: int) -> TokenFrames:
        given = Constant(frames, "frames")
        if given.ndim == 1:
            given = given[:, None, None]
        elif given.ndim < 3 or given.shape[-2:] != (size, size):
            raise GeomattnError(
                f"frames has shape {given.shape}, but must hold a {size}×{size} matrix for each token, "
                "or a number t for each token, which stands for t times the identity."
            )
        return cls(given, Constant(inverse_frames(given.entries, "frames"), "frames"))

    def __getitem__(self, tokens: slice | np.ndarray) -> TokenFrames:
        return TokenFrames(self._frames[tokens], self._inverses[tokens])

    @lazy
    def _exact_inverses(self) -> Constant:
        if is_exact(self._frames.entries):
            return self._inverses
        return Constant(inverse_frames(self._frames.exact, "frames"), "frames")

    def components(self, vectors: Traced) -> Traced:
        """T⁻¹v for each token's row v. Only a forward pass on floats may use a rounded inverse."""
        inverses = self._inverses if vectors.holds_floats else self._exact_inverses
        if inverses.shape[-1] == 1:
            return vectors * inverses[..., 0]
        return (vectors.like(inverses) @ vectors[..., None])[..., 0]

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def frame_metric(frame: object, /) -> np.ndarray:
    r"""The metric $M = (T T^\top)^{-1}$, in which the columns of the frame $T$ are orthonormal.

    Parameters
    ----------
    frame : array of shape (..., d, d)
        Invertible. Text or SymPy entries give an exact result.

    Examples
    --------
    >>> frame_metric([[1, "a"], [0, 1]]).tolist()
    [[1, -a], [-a, a**2 + 1]]
    """
    inverse = inverse_frames(as_arrays(frame=frame)[0], "frame")
    return tidied(inverse.swapaxes(-1, -2) @ inverse)


def frame_transport(source: object, target: object, *, generator: object = None) -> np.ndarray:
    r"""The transport $P = T_m \exp(\Omega) T_n^{-1}$ from the frame $T_n$ to the frame $T_m$.

    It keeps lengths: $P^\top M_m P = M_n$. With no generator it is the flat transport $T_m T_n^{-1}$,
    which has no holonomy; with one it is the sandwich.

    Parameters
    ----------
    source, target : arrays of shape (..., d, d)
        The frames $T_n$ and $T_m$.
    generator : array of shape (..., d, d), optional
        The skew matrix $\Omega_{nm}$.

    Examples
    --------
    >>> frame_transport([[2, 0], [0, 1]], [[1, 0], [0, 3]], generator=[[0, "-t"], ["t", 0]]).tolist()
    [[cos(t)/2, -sin(t)], [3*sin(t)/2, 3*cos(t)]]
    """
    arrays = _read(source, target, generator)
    inverse_frames(arrays["target"], "target")
    return tidied(arrays["target"] @ _to_orthonormal(arrays))


def frame_score(
    query: object, key: object, *, source: object, target: object, generator: object = None
) -> Any:
    r"""The score $q^\top M_m P k = (T_m^{-1} q)^\top \exp(\Omega)\, T_n^{-1} k$.

    Parameters
    ----------
    query, key : arrays of shape (..., d)
    source, target : arrays of shape (..., d, d)
        The key's frame $T_n$ and the query's frame $T_m$.
    generator : array of shape (..., d, d), optional
        The skew matrix $\Omega_{nm}$ of a sandwich.

    Examples
    --------
    >>> frame_score([1, 2], [3, 4], source=[["s", 0], [0, 1]], target=[[1, 0], [0, 2]])
    (4*s + 3)/s
    """
    arrays = _read(source, target, generator, query=query, key=key)
    left = inverse_frames(arrays["target"], "target") @ arrays["query"][..., None]
    score = (left * (_to_orthonormal(arrays) @ arrays["key"][..., None])).sum(axis=(-1, -2))
    return tidied(score)


def _read(source: object, target: object, generator: object, **vectors: object) -> dict[str, np.ndarray]:
    named = {"source": source, "target": target, **vectors}
    if generator is not None:
        named["generator"] = generator
    arrays = dict(zip(named, as_arrays(exact=False, masked=(), **named)))
    require_shapes(**{name: (array, "d" if name in vectors else "d d") for name, array in arrays.items()})
    return arrays


def _to_orthonormal(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """exp(Ω) T_n⁻¹: from a vector at the source to its components in the target's frame."""
    inverse = inverse_frames(arrays["source"], "source")
    if "generator" not in arrays:
        return inverse
    return exponential(skew(arrays["generator"], "generator"), np.array(1)) @ inverse
