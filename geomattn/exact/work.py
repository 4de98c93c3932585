"""The work limit. Costs are estimated before a FLINT call, because a running call ignores Ctrl-C."""

from __future__ import annotations

import math
from numbers import Real
from typing import NoReturn

from flint import fmpq_mpoly

from geomattn.errors import GeomattnError, WorkLimitError

# The levels of work, in products of two small terms that one stage of a computation may take.
DEFAULT_WORK_LIMIT = 500_000_000
# Enough to prove most zeros, and little enough to go unnoticed where it is not.
QUICK_WORK = 2e7
# Past this, a number's formula is of less use than its digits.
NUMBER_WORK = 5e6
# Enough for every closed form that is short enough to read. A trained head passes it at once.
READABLE_WORK = 1e6
# Enough to name the zeros of a small determinant.
NAMING_WORK = 2e5

SMALL_PRODUCT = 400  # Below this many term pairs, estimating costs more than multiplying.
_ADDITION = 10  # A term that is allocated and merged costs about this many term pairs.


def read_work_limit(limit: float | None) -> float:
    """The user's ``work_limit``, or the default for None."""
    if limit is None:
        return DEFAULT_WORK_LIMIT
    if not (isinstance(limit, Real) and limit > 0):
        raise GeomattnError(f"work_limit must be a positive number, but got {limit!r}.")
    return float(limit)


class Work:
    """Counts the work of one stage, and refuses a step that is too long or too large.

    The caps on a single step grow with the limit, and never fall below those of the default limit.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.stage = "conversion"
        self.spent = 0.0
        scale = max(1.0, limit / DEFAULT_WORK_LIMIT)
        self.max_step = 1.5e8 * scale
        self.max_bytes = 4e8 * scale
        self.max_degree = 2000 * math.sqrt(scale)
        self.max_generators = 400 * math.sqrt(scale)
        self.max_output_terms = 5e5 * scale

    def refuse(self, reason: str) -> NoReturn:
        raise WorkLimitError(
            f"the closed form is too large at the stage '{self.stage}': {reason} "
            f"(work_limit={self.limit:.3g}). Pass a larger `work_limit=`, or use `at`, `lambdify`, "
            "`flatness` or `derivation`, which need no expanded form."
        )

    def charge(self, cost: float) -> None:
        if self.spent + cost > self.limit:
            self.refuse(f"it needs more than {self.spent + cost:.3g} products of terms")
        self.spent += cost

    def before_sum(self, terms: int) -> None:
        self.charge(terms * _ADDITION)

    def before_product(self, left: fmpq_mpoly, right: fmpq_mpoly) -> None:
        self.charge(self.product_cost(left, right))

    def product_cost(self, left: fmpq_mpoly, right: fmpq_mpoly) -> float:
        """The work of one product, which is refused if it is too long or too large by itself."""
        pairs = len(left) * len(right)
        if pairs < SMALL_PRODUCT:
            return pairs
        variables = left.context().nvars()
        words = _words(left), _words(right)
        cost = pairs * _pair_cost(*words, variables)
        term_bytes = _term_bytes(sum(words), variables)
        if cost > self.max_step or (
            pairs * term_bytes > self.max_bytes and _product_terms(left, right) * term_bytes > self.max_bytes
        ):
            self.refuse(f"one product has factors of {len(left):,} and {len(right):,} terms")
        return cost

    def after_product(self, product: fmpq_mpoly) -> None:
        """Count a large result by its bytes, so that the limit bounds the memory of a stage too."""
        if len(product) > 100_000:
            self.charge(len(product) * _term_bytes(_words(product), product.context().nvars()))

    def before_power(self, base: fmpq_mpoly, exponent: int) -> None:
        """Refuse at once a power whose last squaring would be refused."""
        if (
            exponent <= 4
            and len(base) < SMALL_PRODUCT
            and int(base.total_degree()) * exponent <= self.max_degree
        ):
            return
        self.check_degree(int(base.total_degree()) * exponent)
        half = exponent // 2
        if half * _words(base) * 8 > self.max_bytes / 1000:
            self.refuse(f"a number is raised to the power {exponent:,}")
        if len(base) == 1 or half < 2:
            return
        box = math.prod(int(degree) * half + 1 for degree in base.degrees())
        terms = min(box, math.comb(half + len(base) - 1, half))
        words = half * (_words(base) + math.log2(len(base)) / 64)
        if terms > self.max_step or terms**2 * _pair_cost(words, words, 1) > self.max_step:
            self.refuse(f"a sum of {len(base):,} terms is raised to the power {exponent:,}")

    def check_degree(self, degree: int) -> None:
        if degree > self.max_degree:
            self.refuse(f"it needs a polynomial of degree above {int(self.max_degree):,}")

    def check_generators(self, count: int) -> None:
        if count > self.max_generators:
            self.refuse(f"it needs more than {int(self.max_generators)} generators")

    def allows_division(self, dividend: fmpq_mpoly, divisor: fmpq_mpoly) -> bool:
        """Whether to try a division. It only shortens a result, so a long one is skipped, not refused."""
        pairs = len(dividend) * len(divisor)
        if pairs < 100 * SMALL_PRODUCT:
            return True
        cost = _pair_cost(_words(dividend), _words(divisor), dividend.context().nvars())
        return pairs * cost <= 2 * self.max_step

    def allows_factoring(self, polynomial: fmpq_mpoly, max_terms: int) -> bool:
        """Whether a full factorisation is sure to be quick. Without one, results are only longer."""
        terms, degree = len(polynomial), int(polynomial.total_degree())
        cost = terms * degree**2 * (1 + _words(polynomial))
        if terms > max_terms or degree > 150 or cost > self.max_step / 10:
            return False
        return self.spent + cost <= self.limit


def _words(polynomial: fmpq_mpoly) -> float:
    """The size of a typical coefficient in machine words, from a sample."""
    last = len(polynomial) - 1
    sample = (polynomial.coefficient(index) for index in (last // 3, last // 2, last))
    return max(coefficient.height_bits() for coefficient in sample) / 64


def _pair_cost(left_words: float, right_words: float, variables: int) -> float:
    """The cost of one pair of terms. FLINT is fastest on coefficients and monomials of one word."""
    coefficients = 1.0 if max(left_words, right_words) < 0.95 else 4 + left_words * right_words / 4
    return coefficients + max(0, variables - 8) / 8


def _term_bytes(words: float, variables: int) -> float:
    return 8 * math.ceil(variables / 8) + (8 if words < 0.95 else 40 + 8 * words)


def _product_terms(left: fmpq_mpoly, right: fmpq_mpoly) -> int:
    """An upper bound on the number of terms of a product, from its degrees."""
    degrees = [int(a + b) for a, b in zip(left.degrees(), right.degrees()) if a + b > 0]
    total = int(left.total_degree() + right.total_degree())
    simplex = math.comb(total + len(degrees), total)
    return min(math.prod(degree + 1 for degree in degrees), simplex, len(left) * len(right))
