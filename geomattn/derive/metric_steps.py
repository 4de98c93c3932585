"""From a map, or a family of distributions, to its metric."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from geomattn.derive.anatomy import Anatomy
from geomattn.derive.sample import listed
from geomattn.derive.sheet import is_trivial, size
from geomattn.derive.steps import Definition, Label, Prose, Step
from geomattn.derive.workings import ENGINE_WORK, MOST_COORDINATES, Instances, TooLong, Workings
from geomattn.errors import WorkLimitError
from geomattn.geometry.closed_form import formulas
from geomattn.geometry.sources import Gaussian, PulledBackMetric, VaryingGaussian, Weights

_MOST_OUTPUTS = 12
_LONGEST_MAP = 400
_SHORT_DERIVATIVE = 9
_LARGEST_INVERTED = 3
_MEANINGS = {
    "w": "$w_j$ for the attention weights",
    "s": "$s_i$ for the gates",
    "y": "$y_i$ for the weighted sums",
    "t": "$t_k$ for the pieces that recur",
}

Vector = Sequence[sp.Expr]


class MetricSteps:
    """``image`` names the entries of the map, and ``form`` is the matrix of the inner product on its outputs."""

    def __init__(self, work: Workings, anatomy: Anatomy) -> None:
        self.work, self.anatomy, self.source = work, anatomy, work.setting.source
        self.sheet, self.notation = work.sheet, work.notation
        self.letter = "p" if isinstance(self.source, Weights) else r"\mu"
        if isinstance(self.source, PulledBackMetric):
            self.letter = r"\phi"
        self.image: list[Label] = []
        self.form: sp.Matrix | None = None
        self.covariance: sp.Matrix | None = None
        self._derivatives: dict[tuple[int, ...], list[sp.Expr]] = {}

    def write(self) -> None:
        arrays = self._formulas()
        self.work.has_formulas = arrays is not None
        if not isinstance(self.source, Gaussian | VaryingGaussian | Weights | PulledBackMetric):
            self._given_metric()
            return
        self._map(arrays)
        self.work.add(*self._derivative_rules(), self.derivatives(1), heading="The Jacobian")
        if isinstance(self.source, Weights):
            self._categorical_metric()
        elif isinstance(self.source, PulledBackMetric):
            self._pulled_back_metric(arrays)
        else:
            self._gaussian_metric(arrays)

    def _formulas(self) -> list[np.ndarray] | None:
        setting = self.work.setting
        if setting.dimension > MOST_COORDINATES or setting.shapes[0][0] > _MOST_OUTPUTS:
            return None
        try:
            return formulas(setting, ENGINE_WORK)
        except WorkLimitError:
            return None

    def _chart(self) -> Prose:
        """The coordinates, their ranges and the parameters."""
        manifold, say = self.work.manifold, self.notation.say
        xs = (
            manifold.coordinates
            if manifold.dimension < 9
            else (*manifold.coordinates[:2], Label(r"\dots"), manifold.coordinates[-1])
        )
        text = (
            say("The coordinates are $x = {}${xs}", xs=sp.Tuple(*xs))
            if len(xs) > 1
            else say("The coordinate is {x}", x=xs[0])
        )
        if self.notation.numbered and len(xs) > 1:
            text += (", numbered from 1 in indices",)
        ranges = [
            _range(symbol, *ends)
            for symbol, ends in manifold.domain.items()
            if not all(e.is_infinite for e in ends)
        ]
        if 0 < len(ranges) < 9:
            text += (", with ", *listed(ranges))
        if 0 < len(manifold.parameters) < 7:
            text += (
                "; ",
                *listed(manifold.parameters),
                " is a parameter" if len(manifold.parameters) == 1 else " are parameters",
            )
        return (*text, ". ")

    def _map(self, arrays: list[np.ndarray] | None) -> None:
        work, say = self.work, self.notation.say
        instances = Instances()
        if arrays is not None:
            values = self.sheet.named(list(arrays[0]))
            if isinstance(self.source, Weights) and all(self.sheet.roles.get(x) == "w" for x in values):
                self.image, self.letter = list(values), "w"
            else:
                self.image = [
                    self.sheet.define(self.notation.entry(self.letter, i), x) for i, x in enumerate(values)
                ]
            is_output = isinstance(self.source, Gaussian | VaryingGaussian)
            try:
                instances = work.show(
                    {
                        x: (work.manifold, "output", (i,)) if is_output else None
                        for i, x in enumerate(self.image)
                    },
                    _LONGEST_MAP,
                )
            except TooLong:
                self.image, work.has_formulas = [], False
        if self.anatomy.is_weights:
            self.letter = "w"
        roles = [
            _MEANINGS[role]
            for role in _MEANINGS
            if any(self.sheet.roles[e.left] == role for e in instances.equations)
        ]
        names = say("Write {names}. Then", names=listed([say(role) for role in roles])) if roles else ()
        sentence, formula, data = self.anatomy.describe(
            self.notation, self.letter, with_data=work.has_formulas
        )
        if formula:
            work.add((*self._chart(), *sentence), formula, Instances(data), heading="The map")
            if instances.equations:
                work.add(names or "Written out, this is", (), instances)
        else:
            count = work.setting.shapes[0][0]
            size_of = say(f"The map ${self.letter}$ has {count} output{'s' * (count > 1)}. ")
            rest = names or ("They are" if instances.equations else "It is too large to write out.",)
            work.add((*self._chart(), *size_of, *rest), (), instances, heading="The map")
        if not work.has_formulas:
            work.steps += self.anatomy.weights_at(work)

    def _derivative_rules(self) -> tuple[Prose, list[str]]:
        letter = self.letter
        text = rf"A comma marks a partial derivative, so the Jacobian $J$ has the entries ${letter}_{{i,a}} = \partial_a {letter}_i$."
        roles = {self.sheet.roles[label] for label in self.sheet.shown}
        rules = [] if self.work.has_formulas else self.anatomy.derivatives(1, letter)
        if rules:
            text += " In matrix notation,"
        elif not self.work.has_formulas:
            text += " The map is differentiated exactly, by the chain rule through each of its operations."
        if "w" in roles:
            rules += [r"w_{j,a} = w_j \, (z_{j,a} - \bar{z}_a)", r"\bar{z}_a = \sum_k w_k \, z_{k,a}"]
        if "s" in roles:
            rules += [r"s_{i,a} = s_i \, (1 - s_i) \, h_{i,a}"]
        if roles & {"w", "s"}:
            kinds = [r"a weight $w_j = \mathrm{softmax}_j(z)$"] * ("w" in roles) + [
                r"a gate $s_i = \sigma(h_i)$"
            ] * ("s" in roles)
            text += f" Derivatives of {' and of '.join(kinds)} follow from"
        return self.notation.say(text), rules

    def derivatives(self, order: int) -> Instances:
        """The map's first or second derivatives, or nothing if they are too long."""
        work, sheet = self.work, self.sheet
        keys = list(itertools.combinations_with_replacement(work.axes, order))
        if not self.image or (order > 1 and not self._derivatives):
            return Instances()

        def element(closed: Any, i: int, *key: int) -> Any:
            entry = closed.ingredients[0][i]
            for place in key:
                entry = entry.diff(place)
            return entry

        try:
            indices = [(i, *key) for i in range(len(self.image)) for key in keys]
            values = work.choose(
                indices,
                element,
                lambda i, *key: sheet.worked_derivative(self.image[i], key),
                _SHORT_DERIVATIVE,
            )
            labels = {i: sheet.set_derivative(self.image[i[0]], i[1:], value) for i, value in values.items()}
            instances = work.show([label for index, label in labels.items() if values[index] != 0])
        except TooLong:
            return Instances()
        self._derivatives |= {key: [sheet.derivative(entry, *key) for entry in self.image] for key in keys}
        return instances

    def derivative(self, *places: int) -> list[sp.Expr]:
        """A derivative of the map that has been written out."""
        if tuple(sorted(places)) not in self._derivatives:
            raise TooLong
        return self._derivatives[tuple(sorted(places))]

    def inner(self, left: Vector, right: Vector) -> sp.Expr:
        if self.form is None:
            raise TooLong
        rows = range(len(left))
        return sp.Add(
            *(self.form[i, j] * left[i] * right[j] for i in rows for j in rows if self.form[i, j] != 0)
        )

    def _matrix(self, letter: str, entries: np.ndarray | sp.Matrix) -> tuple[sp.Matrix, list[Label]]:
        """A symmetric matrix, or a diagonal one, in names; and the names that define it."""
        full = sp.diag(*entries) if len(entries.shape) == 1 else sp.Matrix(entries)
        places = [(i, j) for i in range(full.rows) for j in range(i, full.rows) if full[i, j] != 0]
        labels = []
        for (i, j), value in zip(places, self.sheet.named([full[place] for place in places])):
            labels.append(self.sheet.define(self.notation.entry(letter, i, j), value))
            full[i, j] = full[j, i] = value if is_trivial(value) else labels[-1]
        return full, labels

    def _spread(self, arrays: list[np.ndarray] | None) -> Instances:
        """The covariance and its inverse, which become the inner product."""
        if not self.image or arrays is None:
            return Instances()
        if len(arrays) == 1:
            self.form = sp.eye(len(self.image))
            return Instances()
        inverse, labels = arrays[1], []
        try:
            if not getattr(self.source, "inverted", False):
                covariance, labels = self._matrix(r"\Sigma", arrays[1])
                if covariance.is_diagonal():
                    inverse = np.array([1 / entry for entry in covariance.diagonal()])
                elif covariance.rows <= _LARGEST_INVERTED:
                    labels.append(
                        self.sheet.define(self.notation.name(r"{\det \Sigma}"), covariance.det("berkowitz"))
                    )
                    inverse = covariance.adjugate() / labels[-1]
                else:
                    raise TooLong
                self.covariance = covariance
            form, more = self._matrix("P", inverse)
            instances = self.work.show([*labels, *more])
        except TooLong:
            return Instances()
        self.form = form
        return instances

    def _gaussian_metric(self, arrays: list[np.ndarray] | None) -> None:
        work, varies = self.work, isinstance(self.source, VaryingGaussian)
        has_spread = len(work.setting.shapes) > 1
        covariance = r"$\Sigma$" if varies else r"a constant $\Sigma$" if has_spread else r"$\Sigma = I$"
        work.add(
            rf"Read the output as the mean of a Gaussian density $p = \mathcal{{N}}(\mu, \Sigma)$, with covariance {covariance}. "
            r"The Fisher-Rao metric is the covariance of the scores $\partial_a \log p$:".replace(
                "covariance a constant", "a constant covariance"
            ),
            r"g_{ab} = \mathbb{E}\left[\partial_a \log p \; \partial_b \log p\right] = \mu_{,a}^{\top} \Sigma^{-1} \mu_{,b}"
            r" + \tfrac{1}{2} \, \mathrm{tr}\left(\Sigma^{-1} \Sigma_{,a} \Sigma^{-1} \Sigma_{,b}\right)",
            heading="The Fisher-Rao metric",
        )
        spread = self._spread(arrays)
        if spread.equations:
            work.add(r"With $P = \Sigma^{-1}$, the nonzero entries on and above the diagonal are", (), spread)

        def staged(a: int, b: int) -> sp.Expr:
            total = self.inner(self.derivative(a), self.derivative(b))
            if varies and self.covariance is not None:
                first, second = (
                    self.form * self.covariance.applyfunc(lambda x, c=c: self.sheet.derivative(x, c))
                    for c in (a, b)
                )  # type: ignore[misc]
                total += (first * second).trace() / 2
            return total

        metric = work.tensor("metric", staged)
        if varies:
            work.add(r"As $\Sigma$ varies, both terms count.", "g_{ab} = g_{ba}", metric)
        else:
            inner = (
                r"\mathbf{f}^{\top} \Sigma^{-1} \mathbf{h}" if has_spread else r"\mathbf{f}^{\top} \mathbf{h}"
            )
            work.add(
                rf"The trace vanishes, so $g$ is the metric that the inner product $\langle \mathbf{{f}}, \mathbf{{h}} \rangle = {inner}$ induces on the image:",
                r"g_{ab} = \langle \mu_{,a}, \mu_{,b} \rangle",
                metric,
            )

    def _categorical_metric(self) -> None:
        p = self.letter

        def staged(a: int, b: int) -> sp.Expr:
            return sp.Add(*(x * y / z for x, y, z in zip(self.derivative(a), self.derivative(b), self.image)))

        self.work.add(
            rf"Read ${p}$ as a probability distribution. Its Fisher-Rao metric is the covariance of the scores $\partial_a \log {p}_j$:",
            rf"g_{{ab}} = \sum_j {p}_j \, \partial_a \log {p}_j \; \partial_b \log {p}_j = \sum_j \frac{{{p}_{{j,a}} \, {p}_{{j,b}}}}{{{p}_j}}",
            self.work.tensor("metric", staged),
            heading="The Fisher-Rao metric",
        )

    def _pulled_back_metric(self, arrays: list[np.ndarray] | None) -> None:
        target = Instances()
        if self.image and arrays is not None:
            try:
                form, labels = self._matrix("G", arrays[1])
                target, self.form = self.work.show(labels), form
            except TooLong:
                pass
        self.work.add(
            r"The map goes into a space with the metric $G$, which is taken at $\phi(x)$ and pulled back:",
            r"g_{ab} = \sum_{i,j} \phi_{i,a} \, G_{ij} \, \phi_{j,b}",
            target,
            self.work.tensor("metric", lambda a, b: self.inner(self.derivative(a), self.derivative(b))),
            heading="The metric",
        )

    def _given_metric(self) -> None:
        work, say = self.work, self.notation.say
        metric = Instances()
        try:
            if not work.has_formulas:
                raise TooLong
            matrix = formulas(work.setting, ENGINE_WORK)[0]
            places = list(itertools.combinations_with_replacement(work.axes, 2))
            given = dict(zip(places, self.sheet.named([matrix[place] for place in places])))
            metric = work.record("metric", given)
        except TooLong:
            metric = work.numbers("metric")
        if not hasattr(work.manifold, "amari_chentsov"):
            work.add(
                (*self._chart(), "The metric is given, and is symmetric."),
                "g = g_{ab} \\, \\mathrm{d}x^a \\, \\mathrm{d}x^b",
                metric,
                heading="The metric",
            )
            return
        density = _density(work)
        work.steps.append(
            Step(
                (
                    *self._chart(),
                    *say(
                        r"They select a distribution $p$"
                        + (
                            r". Its log-density $\ell = \log p$ and the scores $\ell_{,a} = \partial_a \ell$ are"
                            if density
                            else r", with the log-density $\ell = \log p$."
                        )
                    ),
                ),
                equations=density,
                heading="The family",
            )
        )
        work.add(
            say(
                "The Fisher-Rao metric is the covariance of the scores. The expectation under $p$ is taken by {method}.",
                method=work.manifold.method,
            ),
            r"g_{ab} = \mathbb{E}\left[\partial_a \ell \; \partial_b \ell\right]",
            metric,
            heading="The Fisher-Rao metric",
        )


def _density(work: Workings) -> list[Definition]:
    """A family's log-density and scores, if it has a short one."""
    from geomattn.families.series import Side

    family: Any = work.manifold
    if family._density is None or size(family._density.log) > _LONGEST_MAP // 4:
        return []
    log, label = family._density.log.replace(Side, sp.sign), work.notation.name(r"\ell")
    scores = [
        Definition(
            work.notation.derivative(label, [a]),
            family._chart.outward(log.diff(twin)),
            stands_for=sp.Derivative(label, x),
        )
        for a, (x, twin) in enumerate(zip(family.coordinates, family._chart.coordinates))
    ]
    return [Definition(label, family._chart.outward(log)), *scores]


def _range(symbol: sp.Symbol, low: sp.Expr, high: sp.Expr) -> Any:
    if low.is_infinite or high.is_infinite:
        return sp.Lt(symbol, high, evaluate=False) if low.is_infinite else sp.Gt(symbol, low, evaluate=False)
    return sp.Lt(low, symbol, evaluate=False), Label("{} < {}"), high
