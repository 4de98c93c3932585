"""Runs an example, and compares the values in its comments with what the lines give.

A comment belongs to the statement that ends on its line, or on the line above. It is a value or a remark.

- A value is what the statement prints, evaluates to or assigns, as `repr` or `str` shows it, with arrays as
  lists if wished. Spaces do not count, a decimal may be rounded, and ``...`` stands for text left out.
- A remark is words: it has no number, and is not a Python expression. It may follow a value after ``; ``.
  A statement that prints or evaluates to text cannot have a remark alone, since its value is words too.
"""

import ast
import io
import re
import tokenize
from decimal import Decimal

import numpy as np

_NUMBER = r"(?<![\w.])[0-9]+(?:\.(?!\.)[0-9]*)?(?:e[-+]?[0-9]+)?(?!\w)"
_TOKEN = re.compile(rf"\.\.\.|(?:-(?=[0-9]))?(?:{_NUMBER})|\w+|\S")


def run_example(source, filename, scope):
    tree = ast.parse(source, filename)
    statements = {x.end_lineno: x for x in ast.walk(tree) if isinstance(x, ast.Expr | ast.Assign)}
    unchecked = {}
    for line, comment in _comments(source).items():
        if not _is_remark(comment):
            unchecked[line] = comment
        if statement := statements.get(line):
            arguments = [line, comment, isinstance(statement, ast.Expr)]
            call = ast.Call(
                ast.Name("_check", ast.Load()), [statement.value, *map(ast.Constant, arguments)], []
            )
            statement.value = ast.copy_location(call, statement.value)

    def check(value, line, comment, is_bare):
        unchecked.pop(line, None)
        if not _is_remark(comment) or (is_bare and isinstance(value, str)):
            assert _describes(comment, value), (
                f"{filename}:{line} gives {_plain(value)}, but its comment is {comment!r}. A value is as the "
                "line shows it, then perhaps '; ' and a remark. A remark has no number, and is no expression."
            )
        return value

    scope |= {"_check": check, "print": _printed}
    exec(compile(ast.fix_missing_locations(tree), filename, "exec"), scope)
    assert not unchecked, (
        f"{filename}: the comments {unchecked} read as values, but their lines gave none. "
        "Move each to a line that gives it, or say it in words."
    )


def _printed(*values, **options):
    print(*values, **options, file=(text := io.StringIO()))
    return text.getvalue()


def _comments(source):
    """Each run of comments as one text, under the line of code that it follows, or else its own first."""
    found, owner, last = {}, 0, -1
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            owner = owner if token.start[0] <= last + 1 else token.start[0]
            found[owner] = f"{found.get(owner, '')} {token.string[1:].strip()}".strip()
            last = token.start[0]
        elif token.string.strip():
            owner = last = token.end[0]
    return found


def _is_remark(text):
    try:
        ast.parse(text.partition("; ")[0].strip(), mode="eval")
    except SyntaxError:
        return not re.search(_NUMBER, text)
    return False


def _describes(comment, value):
    cuts = [match.start() for match in re.finditer("; ", comment) if _is_remark(comment[match.end() :])]
    claims = [_TOKEN.findall(comment[:cut]) for cut in (None, *cuts)]
    shown = [_TOKEN.findall(text) for text in (repr(value), str(value), str(_plain(value)))]
    return any(_matches(claim, tokens) for claim in claims if set(claim) - {"..."} for tokens in shown)


def _plain(value):
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _matches(claim, tokens):
    if "..." not in claim:
        return len(claim) == len(tokens) and all(map(_same, claim, tokens))
    gap = claim.index("...")
    return _matches(claim[:gap], tokens[:gap]) and any(
        _matches(claim[gap + 1 :], tokens[start:]) for start in range(gap, len(tokens) + 1)
    )


def _same(claimed, token):
    if not all(re.fullmatch(f"-?{_NUMBER}", text) for text in (claimed, token)):
        return claimed == token
    half_of_last_digit = Decimal(5).scaleb(Decimal(claimed).as_tuple().exponent - 1)
    is_whole = claimed.lstrip("-").isdigit()
    return abs(Decimal(claimed) - Decimal(token)) <= (0 if is_whole else half_of_last_digit)
