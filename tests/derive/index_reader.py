"""Evaluates printed index notation. An index has the range of the axes that it stands on."""

import re

import numpy as np

from tests.derive.matrix_reader import called

STEM = (
    r"(?:\\math(?:bf|sf|rm)\{[^{}]+\}|\\[A-Za-z]+|[A-Za-z])(?:\^\{(?:\([^()]*\)|\\mathrm\{\w+\})\}(?=_))?'*"
)
TOKEN = rf"\\left(?:\(|\\vert)|\\right(?:\)|\\vert)|{STEM}(?:_\{{[^{{}}]*\}})?|\d+|\\,|\S"
INDEX = r"\([a-z]\+\d+\)|[a-z]'*|\d+"
REDUCTIONS = {r"\sum": sum, r"\max": max, r"\min": min}


class Stacked(Exception):
    """The line keeps a part in matrix notation."""


def compiled(tex, values, directions):
    """A function of a dict of indices, and the size of each index that stands alone on an axis."""
    if re.search(r";|\\mathrm\{(mat|vec)\}|\\left\[", tex):
        raise Stacked
    tokens, sizes = ["end", *(x for x in reversed(re.findall(TOKEN, tex)) if x != r"\,")], {}

    def take(token):
        return tokens[-1] == token and tokens.pop()

    def closed(closing):
        items = [total()]
        while take(","):
            items.append(total())
        assert take(closing), tex
        return items

    def total():
        parts = [(-1 if take("-") else 1, product())]
        while tokens[-1] in ("+", "-"):
            parts.append((1 if tokens.pop() == "+" else -1, product()))
        return lambda at: sum(sign * part(at) for sign, part in parts)

    def product():
        factors = []
        while not tokens[-1].startswith(("end", "+", "-", ",", "}", r"\right")):
            factors.append(atom())
            if take("^") and take("{"):
                base, (exponent,) = factors.pop(), closed("}")
                factors.append(lambda at, base=base, exponent=exponent: base(at) ** exponent(at))
        return lambda at: np.prod([factor(at) for factor in factors])

    def place(index, at):
        if index.isdigit():
            return int(index) - 1
        letter, _, shift = index.strip("()").partition("+")
        return (directions | at)[letter] + int(shift or 0)

    def atom():
        token = tokens.pop()
        stem, _, below = token.partition("_")
        if token.isdigit():
            return lambda at: float(token)
        if token in values:
            return lambda at: values[token].item()
        if stem in REDUCTIONS and below:
            index = re.search(INDEX, below)[0]
            limit = int(atom()({})) if take("^") else None
            body = product()
            count = limit or sizes.pop(index)
            return lambda at: REDUCTIONS[stem](body(at | {index: each}) for each in range(count))
        if below:
            own, comma, by = below[1:-1].replace(r"\,", " ").partition(",")
            indices = re.findall(INDEX, own)
            name = f"{stem}_{{,{by}}}" if comma else stem
            array = np.eye(len(values["x"])) if stem == r"\delta" else values[name].squeeze()
            for index, size in zip(indices, array.shape, strict=True):
                sizes[index] = min(size, sizes.get(index, size))
            return lambda at: array[tuple(place(index, at) for index in indices)]
        if token in ("{", r"\left("):
            return closed("}" if token == "{" else r"\right)")[0]
        if token in (r"\frac", r"\tfrac"):
            top, bottom = atom(), atom()
            return lambda at: top(at) / bottom(at)
        if token in (r"\sqrt", r"\left\vert"):
            inner = atom() if token == r"\sqrt" else closed(r"\right\vert")[0]
            return lambda at: np.sqrt(inner(at)) if token == r"\sqrt" else abs(inner(at))
        assert take(r"\left("), (token, tex)
        name, arguments = re.findall(r"\w+", token.removeprefix(r"\mathrm"))[0], closed(r"\right)")
        return lambda at: called(name, token.count("'"), [np.array([[x(at)]]) for x in arguments]).item()

    function = total()
    assert tokens == ["end"], tex
    return function


def follow(formulas, values, directions, shapes):
    """Adds each line's array to ``values``, and gives the last. ``shapes`` has those of the left sides."""
    for formula, shape in zip(formulas, shapes, strict=True):
        left, right = formula.split(" = ")
        shape, function = [size for size in shape if size > 1], compiled(right, values, directions)
        stem, _, below = left.partition("_")
        own, comma, by = below[1:-1].partition(",")
        indices = re.findall(INDEX, own) if shape else []
        name = left if not shape else f"{stem}_{{,{by}}}" if comma else stem
        assert name not in values, f"{name} has two meanings"
        entries = [function(dict(zip(indices, each, strict=True))) for each in np.ndindex(*shape)]
        values[name] = np.reshape(entries, shape)
    return values[name]
