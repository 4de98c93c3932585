"""Functions of a vector of size 2, as people write them. NumPy itself says what each one gives."""

import math

import numpy as np
import scipy.special
from scipy.special import erf, expit, logsumexp, softmax

K = np.array([[1.0, 0.5], [-1.0, 1.0], [0.25, -2.0], [0.0, 1.0]])
V = np.array([[1.0, 0.0, 2.0], [0.0, 1.0, 1.0], [2.0, 1.0, 0.0], [1.0, -1.0, 1.0]])
BIAS = np.array([0.125, -0.25, 0.5, 0.75])
CAUSAL = np.triu(np.full((4, 4), -np.inf), 1)
KEPT = np.array([True, True, False, True])


def z(q):
    return K @ q + BIAS


def square(q):
    return np.outer(z(q), V @ [q[0], q[1], 1]) + V @ V.T


def stable(q):
    scores = z(q)
    scores -= scores.max()
    weights = np.exp(scores)
    weights /= weights.sum()
    return weights @ V


def mixed_first(q):
    powers = np.exp((z(q) - np.max(z(q))) / 2)
    return powers @ V / powers.sum()


def causal(q):
    scores = square(q) / 4 + CAUSAL
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1)[:, None] @ V


def masked_by_assignment(q):
    scores = z(q)
    scores[~KEPT] = -np.inf
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


def sink(q):
    peak = np.maximum(z(q).max(), 0.5)
    powers = np.exp(z(q) - peak)
    return powers / (powers.sum() + np.exp(0.5 - peak))


def into_zeros(q):
    out = np.zeros(3)
    out[0] = q[0] * q[1]
    out[1:] = np.sin(q)
    out[:2] += q
    return out


def into_copies(q):
    tokens, shift, pair = K.copy(), V[0].copy(), np.array([1.0, 2.0])
    tokens[-1] = q
    shift += q[0] * q[1]
    pair[0] = q[1] ** 2
    return np.append(softmax(tokens @ q) @ tokens * pair, shift)


def online(q):
    """As a fused kernel does it, with a running maximum."""
    peak, total, mixed = -np.inf, 0, np.zeros(3)
    for score, value in zip(z(q), V):
        new = np.maximum(peak, score)
        kept, power = np.exp(peak - new), np.exp(score - new)
        peak, total, mixed = new, total * kept + power, mixed * kept + power * value
    return mixed / total


def accumulated(q):
    out = np.zeros(3)
    for weight, value in zip(expit(z(q)), V):
        out += weight * value
    return out


def through_views(q):
    matrix = square(q)
    row, turned = matrix[1], matrix.T
    row *= 2
    turned[0] = q[0]
    alias = matrix
    alias -= 1
    return np.concatenate([row, turned[2], matrix[:, 0]])


def by_condition(q):
    y = z(q)
    y[y < 0] = 0
    return y**2


def with_out(q):
    y = np.empty_like(q)
    np.multiply(q, q[::-1] + 1, out=y)
    return y


class Layer:
    def helper(self, scores):
        return softmax(scores)

    def __call__(self, q):
        return self.helper(z(np.asarray(q, dtype=float))) @ V


# These have no kinks, whatever they use on the way.
SMOOTH = {
    "stable softmax": stable,
    "mixed first": mixed_first,
    "causal mask": causal,
    "mask by assignment": masked_by_assignment,
    "mask by where": lambda q: softmax(np.where(KEPT, z(q), -np.inf) / 2),
    "mask by product": lambda q: np.exp(z(q)) * KEPT / np.sum(np.exp(z(q)) * KEPT),
    "sink": sink,
    "logsumexp by hand": lambda q: z(q) - (np.log(np.exp(z(q) - z(q).max()).sum()) + z(q).max()),
    "softmax of columns": lambda q: np.exp(square(q) / 4) / np.exp(square(q) / 4).sum(0),
    "a quotient that is no softmax": lambda q: np.exp(square(q) / 4) / np.exp(square(q) / 4).sum(1),
    "sigmoid by hand": lambda q: 2 / (1 + np.exp(-z(q))) + np.exp(z(q)) / (np.exp(z(q)) + 1),
    "scipy softmax": lambda q: scipy.special.softmax(square(q) / 4, axis=0),
    "scipy softmax of all": lambda q: softmax(square(q) / 4),
    "scipy logsumexp": lambda q: logsumexp(square(q) / 4 + CAUSAL, axis=1),
    "scipy log_softmax": lambda q: np.exp(scipy.special.log_softmax(z(q))),
    "scipy in a method": Layer(),
    "expit and erf": lambda q: expit(z(q)) * erf(z(q)) + scipy.special.ndtr(q[0]),
    "einsum": lambda q: np.einsum("n,nm,m->m", np.tanh(z(q)), V, V[0] + q[0]),
    "einsum of batches": lambda q: np.einsum("...ij,...kj", square(q).reshape(2, 2, 4), square(q)),
    "einsum of a diagonal": lambda q: np.einsum("ii,ij->j", square(q), V, optimize=True),
    "einsum over two": lambda q: np.einsum("abc,bac->c", *[square(q).reshape(2, 2, 4)] * 2),
    "dot": lambda q: np.dot(z(q) ** 2, V) + V.T.dot(z(q)) + z(q).dot(BIAS) + np.dot(2, q[0]),
    "tensordot": lambda q: np.tensordot(square(q).reshape(2, 4, 2), np.outer(z(q), q), ([1, 0], [0, 1])),
    "var and std": lambda q: (z(q) - z(q).mean()) / np.sqrt(z(q).var() + 1) + np.var(z(q), ddof=1),
    "log1p and expm1": lambda q: np.log1p(z(q) ** 2) + np.expm1(z(q)) + np.log1p(np.exp(z(q))),
    "logaddexp": lambda q: np.logaddexp(z(q), q[0]) + np.logaddexp(0, z(q)),
    "solve": lambda q: np.linalg.solve([[q[0], 2, 0], [1, 0, q[1] / 4], [0, 0, 3]] * np.ones(3), z(q)[:3]),
    "solve by a constant": lambda q: np.linalg.solve(V[:3], z(q)[:3] ** 2),
    "inv and det": lambda q: np.linalg.inv(np.outer(q, q) + np.eye(2)) * np.linalg.det(square(q)[:3, :3]),
    "into zeros": into_zeros,
    "into copies": into_copies,
    "online softmax": online,
    "average": lambda q: np.average(V, axis=0, weights=np.exp(z(q))) + np.average(z(q), weights=BIAS),
    "accumulated": accumulated,
    "views": through_views,
    "out": with_out,
    "array of entries": lambda q: np.exp(np.array([q[0], q[1], q[0] * q[1]])),
    "math": lambda q: [math.exp(q[0]), math.sin(q[1]), math.log(2 + q[0] ** 2, 2)],
    "joins": lambda q: np.vstack([np.hstack([q, q[0] ** 2]), np.append(q**3, 1), np.cross(V[0], z(q)[1:])]),
    "picks": lambda q: np.tril(square(q)) + np.diag(z(q)) + np.roll(z(q), 1) + np.repeat(q, 2) + np.pad(q, 1),
    "splits": lambda q: np.prod(np.stack(np.split(z(q), 2)), 0) + np.cumsum(q) + np.trace(square(q)),
    "axes": lambda q: np.moveaxis(np.expand_dims(square(q), (0, 2)), 1, -1).squeeze(0).swapaxes(0, 2),
    "inverse functions": lambda q: np.arctan(z(q)) + np.arcsinh(z(q)) + np.tan(q[0] / 4) + 2 ** q[1],
}

# These have kinks, or may have.
OTHERS = {
    "std": lambda q: z(q) / np.std(z(q)),
    "norm": lambda q: z(q) / np.linalg.norm(z(q)) + np.linalg.norm(square(q), axis=0, keepdims=True),
    "p-norms": lambda q: [np.linalg.norm(z(q), 1), np.linalg.norm(z(q), np.inf), np.linalg.norm(z(q), 3)],
    "maximum": lambda q: np.maximum(z(q), 0) ** 2 + np.minimum(z(q), q[0] ** 2),
    "far maximum": lambda q: np.maximum(np.sin(z(q)), -1e30),
    "max and min": lambda q: [z(q).max() ** 2, z(q).min(), q[0] * q[1]],
    "a max that does not cancel": lambda q: np.exp(z(q) - z(q).max()),
    "a max along the other axis": lambda q: softmax(square(q)[:2, :2] - square(q)[:2, :2].max(0), axis=1),
    "where": lambda q: np.where(z(q) > 0, z(q), np.exp(z(q)) - 1),
    "where with a root": lambda q: np.where(z(q) > 0, np.sqrt(z(q)), z(q) ** 2),
    "where with a pole": lambda q: np.where(q[0] > 0, 1 / np.maximum(q[0], 0), q) * z(q)[:2],
    "where at a lasting tie": lambda q: np.where(np.maximum(q, 0) > 0, q**2, np.sin(q)),
    "conditions": lambda q: ((z(q) >= -1) & (z(q) < 1) | (q[0] == 0)) * z(q) ** 2 + z(q),
    "clip": lambda q: np.clip(z(q) ** 3, -1, 1) + z(q).clip(min=0) + np.clip(z(q), -np.inf, 0.5),
    "sort": lambda q: np.sort(z(q)[:3] ** 3),
    "sort with lasting ties": lambda q: np.sort(np.maximum(z(q)[:3], 0)) + z(q)[1:] ** 2,
    "assignment by a condition": by_condition,
}

EVERY = SMOOTH | OTHERS


def seen_after_a_write(take):
    def function(q):
        matrix = square(q)
        taken = take(matrix)
        matrix *= q[0]
        return np.append(taken, matrix)

    return function


def written_through(take):
    def function(q):
        matrix = square(q)
        taken = take(matrix)
        taken *= q[0]
        return np.append(taken, matrix)

    return function


def narrowed_in_place(q):
    holds = alias = z(q) > 0
    holds &= z(q) < 1
    holds |= z(q) < -1
    holds[0] = q[0]
    return alias * z(q)


def masked_beside_a_buffer(q):
    out, allowed = np.zeros((4, 3)), np.tril(np.ones((4, 4)))
    out[0, 0] = q[0]
    scores = square(q) / 4
    scores[allowed == 0] = -np.inf
    return out + softmax(np.where(allowed.astype(bool), scores, -np.inf), axis=1) @ V


def twice(truths):
    return lambda q: (truths(z(q) > 0, z(q) < 1) + truths(z(q) > -1, z(q) < 2)) * q[0]


TAKES = {
    "flip": np.flip,
    "flip without a rule": np.flipud,
    "turn without a rule": np.rot90,
    "diagonal by einsum": lambda a: np.einsum("ii->i", a),
    "transpose by einsum": lambda a: np.einsum("ij->ji", a),
    "ravel": lambda a: a.ravel(),
    "ravel with gaps": lambda a: a[:, 0].ravel(),
    "product of one row": lambda a: a[:1].prod(0),
    "sum over no axis": lambda a: a.sum(()),
    "clip that cuts nothing": lambda a: np.clip(a, -np.inf, None),
    "item": lambda a: a[:1, :1].item(),
    "entry": lambda a: a[0, 0],
    "view of an entry": lambda a: a[0, 0, ...],
}
READ_ONLY = {"diag": np.diag, "broadcast": lambda a: np.broadcast_to(a, (2, 4, 4))}
TRUTHS = {
    "as floats": lambda a, b: np.array(a, dtype=float),
    "added as floats": lambda a, b: np.add(a, b, dtype=float),
    "matmul": lambda a, b: a @ b,
    "einsum": lambda a, b: np.einsum("i,j->j", a, b),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "max": lambda a, b: b.max(),
    "min": lambda a, b: b[:1].min(),
    "prod": lambda a, b: b[:1].prod(),
    "square": lambda a, b: np.square(b),
    "diff": lambda a, b: np.diff(a),
    "sort": lambda a, b: np.sort(b),
    "abs": lambda a, b: np.abs(b),
    "where": lambda a, b: np.where(a, b, True),
    "list": lambda a, b: b * [True, False, True, True],
    "tril": lambda a, b: np.tril(np.outer(a, b)),
    "ones": lambda a, b: np.ones_like(a),
}

# What shares memory, and what stays a truth value, is NumPy's to say.
SUBTLE = {
    **{f"{name}, read later": seen_after_a_write(take) for name, take in (TAKES | READ_ONLY).items()},
    **{f"{name}, written to": written_through(take) for name, take in TAKES.items()},
    **{f"truth values, {name}": twice(truths) for name, truths in TRUTHS.items()},
    "kron and block": lambda q: np.block([np.kron(q, q), np.cumprod(z(q)), np.insert(q, 0, q[0] * q[1])]),
    "polynomials": lambda q: np.polyval([1, 2, 3], np.convolve(q, z(q))),
    "chains": lambda q: np.linalg.multi_dot([V.T, np.linalg.matrix_power(square(q), 3), z(q)]),
    "along an axis": lambda q: np.apply_along_axis(lambda row: np.exp(row) @ row, 0, square(q)),
    "options without a rule": lambda q: np.diff(z(q), prepend=q[0]) + np.pad(q, 1, constant_values=2),
    "in another order": lambda q: np.ravel(square(q).astype(object), order="F").astype(float),
    "narrowed in place": narrowed_in_place,
    "masked beside a buffer": masked_beside_a_buffer,
    "vecdot along the first axis": lambda q: np.vecdot(square(q), z(q), axis=0),
    "max of a masked row": lambda q: (square(q) + CAUSAL).max(1),
    "exp of a mask": lambda q: np.exp(np.zeros_like(square(q)) + CAUSAL) @ z(q),
}
