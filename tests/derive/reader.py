"""Turns printed LaTeX back into a number, so that tests check what a reader sees."""

import math
import re

from geomattn.derive.pdf import compile_pdf

FUNCTIONS = {rf"\{name}": getattr(math, name) for name in ("sin", "cos", "tanh", "exp", "log")}
FUNCTIONS[r"\sigma"] = lambda x: 1 / (1 + math.exp(-x))
DECORATION = r"\\(?:left|right|[bB]ig[lr]?|times|cdot|quad)(?![a-z])|\\,|\{\}"


def read(tex, values):
    """The value of ``tex``, given the value of each printed name."""
    names = sorted(values, key=len, reverse=True)
    pattern = "|".join([*(re.escape(name) + r"(?![_])" for name in names), r"\\[a-zA-Z]+|\d+\.?\d*|\S"])
    tokens = re.findall(f"{DECORATION}|{pattern}", tex)
    tokens = ["end", *(token for token in reversed(tokens) if not re.fullmatch(DECORATION, token))]

    def total():
        value = 0 if tokens[-1] == "-" else product()
        while tokens[-1] in "+-":
            value += product() if tokens.pop() == "+" else -product()
        return value

    def product():
        value = power()
        while tokens[-1] not in ("end", "+", "-", ")", "}"):
            value *= 1 / power() if tokens[-1] == "/" and tokens.pop() else power()
        return value

    def power():
        value = atom()
        return value ** atom() if tokens[-1] == "^" and tokens.pop() else value

    def atom():
        token = tokens.pop()
        if token in values:
            return values[token]
        if token in "({":
            value = total()
            assert tokens.pop() == {"(": ")", "{": "}"}[token], tex
            return value
        if token in (r"\frac", r"\tfrac"):
            return atom() / atom()
        if token == r"\sqrt":
            return math.sqrt(atom())
        if token in FUNCTIONS:
            exponent = atom() if tokens[-1] == "^" and tokens.pop() else 1
            return FUNCTIONS[token](atom()) ** exponent
        return math.e if token == "e" else float(token)

    value = total()
    assert tokens == ["end"], tex
    return value


def compiled_pages(source):
    """Compile a document, insist on a clean log, and count its pages."""
    _, log = compile_pdf(source)
    faults = re.findall(r"Overfull.*|Missing character.*", log)
    assert not faults, faults
    return int(re.search(r"\((\d+) pages?,", log.replace("\n", ""))[1])


def github_faults(markdown):
    """What GitHub would refuse or misread, by the rules of its Markdown parser and its math element."""
    formulas = [a or b for a, b in re.findall(r"```math\n(.*?)\n```|\$`(.*?)`\$", markdown, re.DOTALL)]
    costs = [1 + formula.count("{") for formula in formulas]
    banned = r"operatorname|phantom|newcommand|\\def|colorbox|unicode|mathchoice|resizebox|allowbreak|[<>`]"
    faults = [match for formula in formulas for match in re.findall(banned, formula)]
    faults += re.findall(r"[^\s(]\$`\S*|`\$[\w$]", markdown)
    faults += [x for x in formulas if x.count("{") - x.count(r"\{") != x.count("}") - x.count(r"\}")]
    return faults + ["over budget"] * (sum(costs) > 2000 or max(costs, default=0) > 1000)
