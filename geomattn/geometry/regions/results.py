"""What the proofs over a region give back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import sympy

from geomattn.errors import suggestion

if TYPE_CHECKING:
    from geomattn.derive import Derivation

Enclosure = tuple[float, float]
Entry = TypeVar("Entry")


class Place(tuple[Entry, ...]):
    """A tuple with an entry for each coordinate, then each parameter that has a range. Names index it too.

    Examples
    --------
    >>> place = Place([0.5, 2.0], ["u", "a"])
    >>> place, place["a"], place.names
    ((0.5, 2.0), 2.0, ('u', 'a'))
    """

    names: tuple[str, ...]

    def __new__(cls, entries: Iterable[Entry], names: Iterable[object] = ()) -> Place[Entry]:
        place = super().__new__(cls, entries)
        place.names = tuple(map(str, names))
        return place

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str | sympy.Symbol):
            return super().__getitem__(key)
        if str(key) not in self.names:
            raise KeyError(f"there is no {key} here. {suggestion(key, self.names)}")
        return super().__getitem__(self.names.index(str(key)))


def outward_digits(enclosure: Sequence[float], digits: int = 10) -> tuple[Decimal, Decimal]:
    """Shorter decimals that still enclose it."""
    low, high = (
        Context(digits, rounding).create_decimal(Decimal(end + 0.0)).normalize()
        for end, rounding in zip(enclosure, (ROUND_FLOOR, ROUND_CEILING))
    )
    return low, high


def shown(enclosure: Sequence[float], digits: int = 10) -> str:
    return "[{:.{n}g}, {:.{n}g}]".format(*map(float, outward_digits(enclosure, digits)), n=digits)


def shown_point(place: Place[float] | Place[sympy.Expr]) -> str:
    values = (f"{x + 0.0:.9g}" if isinstance(x, float) else str(x) for x in place)
    return ", ".join(f"{name} = {value}" for name, value in zip(place.names, values))


def middle(box: Place[Enclosure]) -> Place[float]:
    return Place((low / 2 + high / 2 for low, high in box), box.names)


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """What every result on a region has.

    Attributes
    ----------
    status
        ``"proved"`` if all that was asked is proved, and ``"undecided"`` if the work stopped short of that.
        A claim may also be ``"refuted"``.
    reason
        The result, how it was reached and what it leaves out, in a few sentences.
    formula
        The scalar or the claim in SymPy, with a symbol for each quantity.
    box, parameters
        The exact range of each variable, and the values of the other parameters, by name.
    boxes, order
        How many boxes were examined, and the degree of the Taylor models on them.

    Examples
    --------
    >>> import geomattn as ga
    >>> ga.Manifold([["1 + x^2"]], "x").bounds("determinant", over={"x": (0.1, "pi")}).box
    {'x': (1/10, pi)}
    """

    status: Literal["proved", "refuted", "undecided"]
    reason: str
    formula: sympy.Basic
    box: dict[str, tuple[sympy.Expr, sympy.Expr]]
    parameters: dict[str, sympy.Basic]
    boxes: int
    order: int

    def derivation(self, *, title: str | None = None) -> Derivation:
        """A document that states the box, the method and what is proved.

        >>> import geomattn as ga
        >>> decision = ga.Manifold([["1 + x^2"]], "x").prove("determinant > x", over={"x": (0, 1)})
        >>> [step.heading for step in decision.derivation().steps if step.heading]
        ['The question', 'The method', 'The result']
        """
        from geomattn.derive.regions import derive_region

        return derive_region(self, title)

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, {self}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class Bounds(Result):
    r"""Enclosures of $\inf f$ and $\sup f$ on a box. They hold whatever the `Result.status`.

    Attributes
    ----------
    minimum, maximum
        Floats ``(low, high)``. The outer ends are infinite if a part of the box has no finite enclosure.
    argmin, argmax
        Points, rounded to floats, at which the value lies in that enclosure. None if no value was found.
    singular
        Where the enclosure is infinite, as a tiny box; else None.

    Examples
    --------
    >>> import geomattn as ga
    >>> saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
    >>> found = saddle.bounds("gaussian_curvature", over={"u": (0, 1), "v": (0, 2)})
    >>> found.argmax, round(1 / found.maximum[0])
    ((1.0, 2.0), -36)
    """

    minimum: Enclosure
    maximum: Enclosure
    argmin: Place[float] | None
    argmax: Place[float] | None
    singular: Place[Enclosure] | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Decision(Result):
    """Whether an inequality holds at every point of a region. It is true only if the claim is proved.

    Attributes
    ----------
    point
        If it is refuted, a rational counterexample.
    enclosure
        Floats around the side that should be greater minus the other: at ``point``, or on the whole box.
    undecided
        If it is undecided, boxes outside which the claim is proved.
    method
        ``"boxes"``, ``"ball"`` or ``"closed form"``.
    closed_form
        That difference, if its formula proved the claim.
    left_out
        The conditions under which a proof says nothing, such as ``"the map has a kink"``.

    Examples
    --------
    >>> import geomattn as ga
    >>> saddle = ga.output_manifold(["u", "v", "u*v"], "u v")
    >>> decision = saddle.prove("gaussian_curvature < -1/2", over={"u": (0, 1), "v": (0, 1)})
    >>> decision.status, decision.point, bool(decision)
    ('refuted', (1, 1), False)
    """

    method: str
    point: Place[sympy.Expr] | None = None
    enclosure: Enclosure | None = None
    undecided: tuple[Place[Enclosure], ...] = ()
    closed_form: sympy.Expr | None = None
    left_out: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.status == "proved"


@dataclass(frozen=True, kw_only=True, repr=False)
class Integral(Result):
    r"""An enclosure of $\int f \sqrt{|\det g|}\, dx$, which unpacks as the floats ``low, high``.

    Attributes
    ----------
    low, high
        They hold whatever the `Result.status`.
    singular
        Where the integrand has no finite enclosure, as a tiny box; else None.

    Examples
    --------
    >>> import geomattn as ga
    >>> low, high = ga.Manifold([["4*x^2"]], "x").integral(1, over={"x": (1, 2)})
    >>> low <= 3 <= high
    True
    """

    low: float
    high: float
    singular: Place[Enclosure] | None = None

    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> float:
        return (self.low, self.high)[index]


@dataclass(frozen=True, kw_only=True, repr=False)
class SingularPoints(Result):
    r"""Where $\det g = 0$ in a box. Outside ``points`` and ``undecided`` the metric is smooth and invertible.

    Attributes
    ----------
    points
        Tiny boxes, with floats ``(low, high)`` for each coordinate. Each holds exactly one singular point.
    undecided
        Boxes that may hold curves of singular points, kinks or poles.

    Examples
    --------
    >>> import geomattn as ga
    >>> found = ga.Manifold([[1, 0], [0, "r^2"]], "r t").singular_points(over={"r": (1, 2), "t": (0, 1)})
    >>> found.status, found.points, found.undecided
    ('proved', (), ())
    """

    points: tuple[Place[Enclosure], ...]
    undecided: tuple[Place[Enclosure], ...]
