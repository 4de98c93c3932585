"""What came out of verifying a theorem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

ALL_SIZES = "all sizes"
EXAMPLE = "this example"

# From the strongest to the weakest. One example settles a claim that such a case exists.
PROVED_FOR_ALL = "proved for all sizes"
PROVED_BY_EXAMPLE = "proved for its example"
PROVED_FOR_SIZES = "proved for these sizes"
SAMPLED = "checked on samples"
NO_EVIDENCE = "none"
_STRENGTHS = (PROVED_FOR_ALL, PROVED_BY_EXAMPLE, PROVED_FOR_SIZES, SAMPLED)


@dataclass(frozen=True)
class Check:
    """One computation that could have refuted a theorem.

    Attributes
    ----------
    claim
        What was checked, in plain words.
    holds
        Whether it came out so.
    arithmetic
        ``"exact"``, ``"ball"`` or ``"float"``. Only the first two prove anything.
    covers
        ``"all sizes"``, ``"this example"``, the sizes that were computed, or the number of samples.
    cross_check
        True if other checks already cover this part of the statement, so that it adds no evidence.
    residual, tolerance
        For floats, the largest relative difference, and the bound that it must stay below.
    detail
        What came out instead, if the check failed.

    Examples
    --------
    >>> Check("the plane is flat", True, "exact", "this example").evidence
    'proved for its example'
    """

    claim: str
    holds: bool
    arithmetic: str
    covers: str
    cross_check: bool = False
    residual: float | None = None
    tolerance: float | None = None
    detail: str = ""

    @property
    def evidence(self) -> str:
        """The kind of evidence that this check gives if it holds.

        >>> Check("K = 0", True, "float", "100 values").evidence
        'checked on samples'
        """
        if self.arithmetic == "float":
            return SAMPLED
        return {ALL_SIZES: PROVED_FOR_ALL, EXAMPLE: PROVED_BY_EXAMPLE}.get(self.covers, PROVED_FOR_SIZES)


@dataclass(frozen=True, repr=False)
class Result:
    """The checks of one verification. It is true only if the theorem holds, so it can be asserted.

    Attributes
    ----------
    name, statement, hypotheses, source
        Those of the theorem.
    seed
        The seed of the random instances.
    checks
        Each a `Check`, in the order in which they ran.

    Examples
    --------
    >>> from geomattn import theorems
    >>> result = theorems.get("sphere").verify()
    >>> result.holds, result.evidence, result.residual < 1e-9
    (True, 'proved for its example', True)
    """

    name: str
    statement: str
    hypotheses: tuple[str, ...]
    source: str
    seed: int
    checks: tuple[Check, ...]

    @property
    def holds(self) -> bool:
        """Whether something was checked, and every check held.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("idle", "Nothing is checked.", lambda proof: None).verify().holds
        False
        """
        return bool(self.checks) and not self.failures

    @property
    def failures(self) -> tuple[Check, ...]:
        """The checks that did not hold.

        >>> from geomattn.theorems import Theorem
        >>> result = Theorem("slip", "1 is 2.", lambda proof: proof.equal("1 = 2", 1, 2)).verify()
        >>> result.failures[0].detail
        'got 1, expected 2'
        """
        return tuple(check for check in self.checks if not check.holds)

    @property
    def evidence(self) -> str:
        """The weakest evidence that any part of the statement rests on; ``"none"`` if it failed.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("sum", "It adds.", lambda proof: proof.close("sum", 0.1 + 0.2, 0.3)).verify().evidence
        'checked on samples'
        """
        if not self.holds:
            return NO_EVIDENCE
        kinds = [check.evidence for check in self.checks if not check.cross_check]
        return max(kinds, key=_STRENGTHS.index, default=SAMPLED)

    @property
    def residual(self) -> float | None:
        r"""The largest relative residual of the checks in floats, or None if there were none.

        Each is $\max |c - e| / \max(|e|, \mathrm{floor})$, from `Proof.close`.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("slip", "3 is 4.", lambda proof: proof.close("3 = 4", 3, 4)).verify().residual
        0.25
        """
        return max((check.residual for check in self.checks if check.residual is not None), default=None)

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        if self.holds:
            residual = "" if self.residual is None else f"; largest residual {self.residual:.1e}"
            return f"{self.name} holds: {self.evidence}{residual}"
        reasons = [f"{check.claim}: {check.detail}".removesuffix(": ") for check in self.failures]
        return "\n  ".join([f"{self.name} FAILS", *(reasons or ["its argument checks nothing"])])


class Results(tuple[Result, ...]):
    """Results that are true only if all of them hold: a plain tuple of failures would be true."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))
