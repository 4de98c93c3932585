"""Evaluates printed matrix notation, by the conventions that the text states. Every value is a matrix."""

import re

import numpy as np
from scipy import special

NAME = r"(?:\\math(?:bf|sf|rm)\{[^{}]+\}|\\tilde\{\\?\w+\}|\\[A-Za-z]+|[A-Za-z])"
SUBSCRIPT = r"_\{(?:[^{}]|\{\w+\})*\}"
TOKEN = (
    rf"\\left(?:\(|\[|\\vert)|\\right(?:\)|\\vert)|\\right\]{SUBSCRIPT}|{NAME}'*(?:{SUBSCRIPT})?|\d+|\\,|\S"
)
ENDS = ("end", "+", "-", ",", ";", "}", r"\odot", r"\right")


def by_rows(function):
    return lambda x: function(x, axis=int(x.shape[1] > 1))


def extreme(of_two, of_one):
    return lambda x, y=None: (
        by_rows(lambda x, axis: of_one(x, axis, keepdims=True))(x) if y is None else of_two(x, y)
    )


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tanh", "sign", "expm1", "where")},
    "sigma": special.expit,
    "erfc": special.erfc,
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: np.heaviside(x, 0),
    "softmax": by_rows(special.softmax),
    "logsumexp": by_rows(lambda x, axis: special.logsumexp(x, axis, keepdims=True)),
    "max": extreme(np.maximum, np.max),
    "min": extreme(np.minimum, np.min),
    "vec": lambda x: x.T.reshape(-1, 1),
}


def called(name, primes, arguments):
    if not primes:
        shape = max(x.shape for x in arguments)
        assert all(x.shape in ((1, 1), shape) for x in arguments)
        return FUNCTIONS[name](*arguments)
    ahead, behind = (called(name, primes - 1, [arguments[0] + h]) for h in (1e-4, -1e-4))
    return (ahead - behind) / 2e-4


def chosen(text):
    if text.startswith("("):
        return [int(number) - 1 for number in re.findall(r"\d+", text)]
    first, colon, last = text.partition(":")
    return slice(int(first or 1) - 1, int(last) if last else None if colon else int(first))


def paired(operation, x, y):
    """Only a number is broadcast."""
    assert x.shape == y.shape or (1, 1) in (x.shape, y.shape)
    return operation(x, y)


def evaluate(tex, values):
    tokens = ["end", *(token for token in reversed(re.findall(TOKEN, tex)) if token != r"\,")]

    def take(token):
        return tokens[-1] == token and tokens.pop()

    def listed(separator, closing):
        items = [total()]
        while take(separator):
            items.append(total())
        assert closing is None or take(closing), tex
        return items

    def total():
        value = -entrywise() if take("-") else entrywise()
        while tokens[-1] in ("+", "-"):
            value = paired(np.add if tokens.pop() == "+" else np.subtract, value, entrywise())
        return value

    def entrywise():
        value = product()
        while take(r"\odot"):
            value = paired(np.multiply, value, product())
        return value

    def product():
        value = scripted()
        while not tokens[-1].startswith(ENDS):
            factor = scripted()
            value = value * factor if (1, 1) in (value.shape, factor.shape) else value @ factor
        return value

    def scripted():
        value = atom()
        if not take("^"):
            return value
        assert take("{"), tex
        if take(r"\top"):
            return take("}") and value.T
        assert take(r"\odot") or value.shape == (1, 1), tex
        return value ** listed(",", "}")[0]

    def atom():
        token = tokens.pop()
        sizes = [int(number) for number in re.findall(r"\d+", token.partition("_")[2])]
        if token in values:
            return values[token]
        if token.isdigit():
            return np.array([[float(token)]])
        if token.startswith((r"\mathbf{0}", r"\mathbf{1}")):
            return np.full((*sizes, 1)[:2], float(token[8]))
        if token in ("{", r"\left("):
            return np.vstack(listed(";", "}" if token == "{" else r"\right)"))
        if token == r"\left\vert":
            return abs(listed(",", r"\right\vert")[0])
        if token == r"\left[":
            (value,) = listed(",", None)
            rows, columns, *_ = *re.findall(r"\([^)]*\)|[\d:]+", tokens.pop()), ":"
            return value[chosen(rows)][:, chosen(columns)]
        if token in (r"\frac", r"\tfrac"):
            return paired(np.divide, atom(), atom())
        if token == r"\sqrt":
            return np.sqrt(atom())
        assert take(r"\left("), (token, tex)
        name, arguments = re.findall(r"\w+", token.removeprefix(r"\mathrm"))[0], listed(",", r"\right)")
        return arguments[0].reshape(sizes) if name == "mat" else called(name, token.count("'"), arguments)

    value = total()
    assert tokens == ["end"], tex
    return value


def follow(formulas, values):
    """Adds the value of each line to ``values``, and gives that of the last."""
    for formula in formulas:
        name, meaning = formula.split(" = ")
        assert name not in values, f"{name} has two meanings"
        values[name] = evaluate(meaning, values)
    return values[name]
