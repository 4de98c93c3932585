"""The metric: of a map, of a family of distributions, or given."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import sympy

from geomattn.derive.document_parts import Definition, Label, Step
from geomattn.derive.manifolds.derivation_draft import LONGEST_STEP, OMISSIONS, SHORT, Display, Draft, TooLong
from geomattn.derive.manifolds.letters import Notation
from geomattn.derive.manifolds.map_steps import MapSteps, chart
from geomattn.derive.manifolds.named_expressions import is_trivial, size
from geomattn.derive.manifolds.sample_point import listed
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.metric_sources import Gaussian, PulledBackMetric, VaryingGaussian, Weights

if TYPE_CHECKING:
    from geomattn.families.family import Family, LogDensity

_LONGEST_DENSITY = 60
_HEADING = "The Fisher-Rao metric"
# In matrix notation, and then in index notation.
_GAUSSIAN = (
    r"\mu_{,a}^{\top} \Sigma^{-1} \mu_{,b}"
    r" + \tfrac{1}{2} \, \mathrm{tr}\left(\Sigma^{-1} \Sigma_{,a} \Sigma^{-1} \Sigma_{,b}\right)",
    r"\sum_{i, l} \mu_{i,a} \, (\Sigma^{-1})_{i l} \, \mu_{l,b}"
    r" - \tfrac{1}{2} \sum_{i, l} \Sigma_{i l,a} \, \partial_b (\Sigma^{-1})_{i l}",
)
_INNER_PRODUCTS = (
    (r"\mathbf{m}^{\top} \Sigma^{-1} \mathbf{n}", r"\mathbf{m}^{\top} \mathbf{n}"),
    (r"\sum_{i, l} \mathbf{m}_i (\Sigma^{-1})_{i l} \mathbf{n}_l", r"\sum_i \mathbf{m}_i \mathbf{n}_i"),
)
_EXPECTATIONS = {
    "known integrals": "The expectations are standard integrals. ",
    "known sums": "The expectations are standard sums. ",
    "finite sum": "The expectations are sums over the outcomes. ",
    "log-partition function": "In an exponential family it follows from the log-partition function. ",
}


def is_family(manifold: Manifold) -> bool:
    if type(manifold) is Manifold:  # which saves loading the families
        return False
    from geomattn.families.family import Family

    return isinstance(manifold, Family)


def log_density(manifold: Manifold) -> LogDensity | None:
    if not is_family(manifold):
        return None
    from geomattn.families.family import log_density_of

    return log_density_of(cast("Family", manifold))


def notation_for(
    manifold: Manifold, letters: str | Sequence[str] | None = None, taken: Sequence[str] = ()
) -> Notation:
    """Letters that are none of the manifold's own, nor ``taken``."""
    names = [*setting_of(manifold).symbols, *setting_of(manifold).functions]
    if density := log_density(manifold):
        names += density.symbols
    return Notation(manifold.coordinates, [name.name for name in names], letters, taken)


class MetricSteps:
    """The sections up to the metric. ``form`` is the inner product of outputs, once it is written out."""

    def __init__(self, draft: Draft, map: MapSteps, *, in_indices: bool = False) -> None:
        self._in_indices = in_indices
        self.draft, self.map, self.arrays, self.source = draft, map, map.arrays, draft.setting.source
        self.glossary, self.notation = draft.glossary, draft.notation
        self.form: sympy.Matrix | None = None
        self._covariance: sympy.Matrix | None = None

    def write(self) -> None:
        if not isinstance(self.source, Gaussian | VaryingGaussian | Weights | PulledBackMetric):
            return self._family() if is_family(self.draft.manifold) else self._given()
        self.map.write()
        if isinstance(self.source, Weights):
            return self._categorical()
        return self._pulled_back() if isinstance(self.source, PulledBackMetric) else self._gaussian()

    def inner(self, left: Sequence[sympy.Expr], right: Sequence[sympy.Expr]) -> sympy.Expr:
        if self.form is None:
            raise TooLong
        return sympy.Add(*(entry * left[i] * right[j] for (i, j), entry in self.form.todok().items()))

    def _induced(self, a: int, b: int) -> sympy.Expr:
        return self.inner(self.map.derivative(a), self.map.derivative(b))

    def _matrix(self, letter: str, entries: np.ndarray | sympy.Matrix) -> tuple[sympy.Matrix, list[Label]]:
        """A symmetric matrix, or a diagonal one, in names; and the names that define it."""
        full = sympy.diag(*entries) if len(entries.shape) == 1 else sympy.Matrix(entries)
        places = [(i, j) for i in range(full.rows) for j in range(i, full.rows) if full[i, j] != 0]
        labels = []
        for (i, j), value in zip(places, self.glossary.named([full[place] for place in places])):
            labels.append(self.glossary.define(self.notation.entry(letter, i, j), value))
            full[i, j] = full[j, i] = value if is_trivial(value) else labels[-1]
        return full, labels

    def _precision(self) -> Display:
        """The covariance and its inverse, which becomes the inner product."""
        if self.map.image and not self.source.maps[1:]:
            self.form = sympy.eye(len(self.map.image))
        if not (self.map.image and self.arrays and self.arrays[1:]):
            return Display()
        inverse = self.arrays[1]
        labels: list[Label] = []
        if not (isinstance(self.source, Gaussian) and self.source.inverted):
            covariance, labels = self._matrix(r"\Sigma", self.arrays[1])
            if covariance.is_diagonal():
                inverse = np.array([1 / entry for entry in covariance.diagonal()])
            elif covariance.rows <= self.draft.largest_inverted:
                labels.append(
                    self.glossary.define(self.notation.name(r"\vert \Sigma \vert"), covariance.det("laplace"))
                )
                cofactors = covariance.adjugate("laplace").xreplace(
                    {self.glossary.meanings[labels[-1]]: labels[-1]}
                )
                inverse = cofactors / labels[-1]
            else:
                return Display()
            self._covariance = covariance
        return self._use_form("P", inverse, labels)

    def _use_form(
        self, letter: str, entries: np.ndarray | sympy.Matrix, needed: Sequence[Label] = ()
    ) -> Display:
        form, labels = self._matrix(letter, entries)
        try:
            display = self.draft.show([*needed, *labels])
        except TooLong:
            return Display()
        self.form = form
        return display

    def _gaussian(self) -> None:
        draft, varies = self.draft, isinstance(self.source, VaryingGaussian)
        is_identity = len(draft.setting.shapes) == 1
        covariance = r"a covariance $\Sigma$ that may vary" if varies else r"a constant covariance $\Sigma$"
        draft.add(
            r"Read the output as the mean of a Gaussian density $p = \mathcal{N}(\mu, \Sigma)$, with "
            + (r"$\Sigma = I$" if is_identity else covariance)
            + r". The metric is the covariance of the scores $\partial_a \log p$:",
            [
                r"g_{ab} = \mathbb{E}\left[\partial_a \log p \; \partial_b \log p\right] = "
                + _GAUSSIAN[self._in_indices]
            ],
            heading=_HEADING,
        )
        if (precision := self._precision()).equations:
            draft.add(r"With $P = \Sigma^{-1}$,", (), precision)
        if varies:
            metric = draft.tensor("metric", self._with_trace, short=SHORT // 2)
            draft.add(
                "Both terms are kept" + (":" if metric.general and metric.equations else "."), (), metric
            )
            return
        inner = _INNER_PRODUCTS[self._in_indices][is_identity]
        metric = draft.tensor("metric", self._induced, short=SHORT // 2)
        draft.add(
            r"The last term vanishes, so $g_{ab} = \langle \mu_{,a}, \mu_{,b} \rangle$ is the metric that "
            rf"the inner product $\langle \mathbf{{m}}, \mathbf{{n}} \rangle = {inner}$ induces on the image"
            + (":" if metric.general and metric.equations else "."),
            (),
            metric,
        )

    def _with_trace(self, a: int, b: int) -> sympy.Expr:
        if self.form is None or self._covariance is None:
            raise TooLong
        first = self.form * self._covariance.applyfunc(lambda entry: self.glossary.derivative(entry, a))
        second = self.form * self._covariance.applyfunc(lambda entry: self.glossary.derivative(entry, b))
        return self._induced(a, b) + (first * second).trace() / 2

    def _categorical(self) -> None:
        p, slope = self.map.letter, self.map.derivative
        self.draft.add(
            rf"Read ${p}$ as a distribution over $j$. The metric is the covariance of the scores "
            rf"$\partial_a \log {p}_j$:",
            [
                rf"g_{{ab}} = \sum_j {p}_j \, \partial_a \log {p}_j \; \partial_b \log {p}_j"
                rf" = \sum_j \frac{{{p}_{{j,a}} \, {p}_{{j,b}}}}{{{p}_j}}"
            ],
            self.draft.tensor(
                "metric",
                lambda a, b: sympy.Add(*(x * y / z for x, y, z in zip(slope(a), slope(b), self.map.image))),
            ),
            heading=_HEADING,
        )

    def _pulled_back(self) -> None:
        self.draft.add(
            r"The map goes into a space with the metric $G$, which is taken at $\phi(x)$ and pulled back:",
            [r"g_{ab} = \sum_{i,j} \phi_{i,a} \, G_{ij} \, \phi_{j,b}"],
            self._use_form("G", self.arrays[1]) if self.map.image and self.arrays else Display(),
            self.draft.tensor("metric", self._induced),
            heading="The metric",
        )

    def _as_given(self) -> Display:
        draft = self.draft
        try:
            if self.arrays is None:
                raise TooLong
            places = list(itertools.combinations_with_replacement(draft.axes, 2))
            entries = self.glossary.named([self.arrays[0][place] for place in places])
            return draft.record("metric", dict(zip(places, entries)), LONGEST_STEP // 3)
        except TooLong:
            return draft.numbers("metric")

    def _given(self) -> None:
        sentence = f"{OMISSIONS} The metric is"
        line_element = r"\mathrm{d}\mathsf{s}^2 = g_{ab} \, \mathrm{d}x^a \, \mathrm{d}x^b"
        self.draft.add((*chart(self.draft), sentence), [line_element], self._as_given(), heading="The metric")

    def _family(self) -> None:
        draft, say = self.draft, self.notation.say
        family, density = cast("Family", draft.manifold), log_density(draft.manifold)
        sentence, equations = (*chart(draft), *say("They select a distribution $p$")), []
        if density is not None and size(density.formula) <= _LONGEST_DENSITY:
            sentence += say(
                r" of {xs}. Its log-density $\ell$ and the scores $\ell_{,a} = \partial_a \ell$ are",
                xs=listed(density.variables),
            )
            equations = self._scores(density)
        else:
            sentence += say(r", with the log-density $\ell$.")
        draft.steps.append(Step(sentence, equations=equations, heading="The family"))
        draft.add(
            f"The metric is the covariance of the scores under $p$. {_EXPECTATIONS.get(family.method, '')}"
            + OMISSIONS,
            [r"g_{ab} = \mathbb{E}\left[\partial_a \ell \; \partial_b \ell\right]"],
            self._as_given(),
            heading=_HEADING,
        )

    def _scores(self, density: LogDensity) -> list[Definition]:
        label = self.notation.name(r"\ell")
        definitions = [Definition(label, density.formula)]
        for a, x in enumerate(self.draft.manifold.coordinates):
            name = self.notation.derivative(label, [a])
            definitions.append(Definition(name, density.score(a), stands_for=sympy.Derivative(label, x)))
        return definitions
