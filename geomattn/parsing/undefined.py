"""Which names may stand for an undefined function: not those of well-known ones, nor slips for them."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection

import numpy as np
import sympy

from geomattn.errors import GeomattnError

# Libraries have functions of these names too, but in a formula they are a Greek letter or carry an index.
_ORDINARY = re.compile(r"[a-zA-Z]|beta|psi|[kyE][01]")
# Matched in any case. PyTorch's names are listed because it may not be installed.
_WELL_KNOWN = re.compile(
    r"acot|acoth|atan2|arctan2|bessel[ijky]|cbrt|ceil|ceiling|erfinv|factorial|floor|heaviside|lambertw|logit"
    r"|logsumexp|mod|piecewise|pow|round|sgn|sinc|square|derivative|diff|integrate|integral|limit"
    r"|sum|cumsum|product|mean|median|std|norm|normalize|dot|det|trace|where|clip|clamp(_min|_max)?|lerp"
    r"|real|imag|angle|addc(div|mul)|mul|div|sub|neg|igammac?|mvlgamma|threshold|mish|swish|(c|s|)elu|glu"
    r"|(p|r|leaky_?)relu|relu6|(hard|soft|tanh)(shrink|sigmoid|swish|tanh|sign|min|max)|\w+_(norm|loss|softmax)"
    r"|\w*cross_entropy\w*|airy_ai|\w*bessel_[ijky][01]|\w+_polynomial_\w+",
    re.IGNORECASE,
)


def check_undefined(name: str, known: Collection[str], often_mistyped: Collection[str]) -> None:
    """Refuse a name by which the writer will have meant a particular function."""
    if _ORDINARY.fullmatch(name):
        return
    nearest = [name.lower()] if name.lower() in known else []
    if not nearest and (_WELL_KNOWN.fullmatch(name) or _is_in_a_library(name)):
        raise GeomattnError(
            f"{name} is a well-known function that is not available in text. Write it out with exp, log, "
            "sqrt, abs, max, gamma, erf, ^ and the like, or pass a density as a SymPy or scipy.stats object. "
            "An undefined function needs another name, such as f"
        )
    if len(name) >= 3:
        # Swapped letters score low in difflib, so they are looked for separately.
        nearest += [other for other in often_mistyped if sorted(other) == sorted(name.lower())]
        nearest += difflib.get_close_matches(name.lower(), often_mistyped, n=1, cutoff=0.76)
        nearest += difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.9)
    if name == "sigma":
        nearest = ["sigmoid"]
    if nearest:
        raise GeomattnError(
            f"unknown function {name!r}. Did you mean {nearest[0]!r}? "
            "An undefined function needs a name that is unlike the known ones, such as f"
        )


def _is_in_a_library(name: str) -> bool:
    import scipy.special

    return (
        name in sympy.functions.__all__
        or name in scipy.special.__all__
        or isinstance(vars(np).get(name), np.ufunc)
        or callable(vars(math).get(name))
    )
