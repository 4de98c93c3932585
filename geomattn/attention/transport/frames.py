"""A frame for each token, the metric that makes it orthonormal, and transport between frames."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

from geomattn.arrays import as_arrays, entry_name, first_index, is_exact, require_shapes
from geomattn.attention.transport.angles import tidied, tidy_fraction
from geomattn.attention.transport.generators import exponential, skew
from geomattn.errors import GeomattnError


def inverse_frames(frames: np.ndarray, name: str) -> np.ndarray:
    """The inverse of each frame in an array of shape (..., d, d). A singular one is refused by its index."""
    require_shapes(**{name: (frames, "d d")})
    if not is_exact(frames):
        # A frame may stretch its axes very differently and still have an accurate inverse.
        balanced = _balanced(_balanced(frames, axis=-2), axis=-1)
        if (index := first_index(np.linalg.matrix_rank(balanced) < frames.shape[-1])) is not None:
            raise _singular(name, index)
        return np.linalg.inv(frames)
    inverses = np.empty_like(frames)
    for index in np.ndindex(frames.shape[:-2]):
        adjugate, determinant = _adjugate(sympy.Matrix(frames[index]))
        if determinant == 0:
            raise _singular(name, index)
        inverses[index] = tidied(adjugate / determinant)
    return inverses


def _balanced(frames: np.ndarray, axis: int) -> np.ndarray:
    largest = abs(frames).max(axis=axis, keepdims=True)
    return frames / np.where(largest > 0, largest, 1)


def _adjugate(frame: sympy.Matrix) -> tuple[sympy.Matrix, sympy.Expr]:
    # Division-free, so that no pivot can be a zero in disguise.
    matrix = DomainMatrix.from_Matrix(frame, composite=True)
    adjugate, determinant = matrix.adj_det()
    return adjugate.to_Matrix(), tidy_fraction(matrix.domain.to_sympy(determinant))


def _singular(name: str, index: tuple[int, ...]) -> GeomattnError:
    return GeomattnError(
        f"{entry_name(name, index)} is singular: its columns are linearly dependent, so it gives no "
        "metric and no transport. A frame must be an invertible matrix."
    )


def frame_metric(frame: Any, /) -> Any:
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
    inverse = inverse_frames(*as_arrays(frame=frame), "frame")
    return tidied(inverse.swapaxes(-1, -2) @ inverse)


def frame_transport(source: Any, target: Any, *, generator: Any = None) -> Any:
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


def frame_score(query: Any, key: Any, *, source: Any, target: Any, generator: Any = None) -> Any:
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


def _read(source: Any, target: Any, generator: Any, **vectors: Any) -> dict[str, np.ndarray]:
    named = {"source": source, "target": target, **vectors}
    if generator is not None:
        named["generator"] = generator
    arrays = dict(zip(named, as_arrays(**named)))
    require_shapes(**{name: (array, "d" if name in vectors else "d d") for name, array in arrays.items()})
    return arrays


def _to_orthonormal(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """exp(Ω) T_n⁻¹: from a vector at the source to its components in the target's frame."""
    inverse = inverse_frames(arrays["source"], "source")
    if "generator" not in arrays:
        return inverse
    return exponential(skew(arrays["generator"], "generator"), np.array(1)) @ inverse
