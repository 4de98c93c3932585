"""Curvature from finite differences of a plain NumPy function. It shares no code with the package."""

import numpy as np


def _slopes(function, x, step):
    """Five-point differences, with the direction first."""
    stencil = {-2: 1, -1: -8, 1: 8, 2: -1}
    moves = step * np.eye(len(x))
    return np.array([sum(c * function(x + k * move) for k, c in stencil.items()) for move in moves]) / (
        12 * step
    )


def scalar_curvature(function, point, step=1e-3):
    """By the Gauss equation: the squared mean curvature vector, less the squared second fundamental form."""
    x = np.array(point, dtype=float)
    jacobian = _slopes(function, x, step)
    hessian = _slopes(lambda at: _slopes(function, at, step), x, step)
    inverse = np.linalg.inv(jacobian @ jacobian.T)
    normal = hessian - hessian @ jacobian.T @ inverse @ jacobian
    raised = np.einsum("ac,cbi->abi", inverse, normal)
    return np.einsum("aai,bbi", raised, raised) - np.einsum("abi,bai", raised, raised)
