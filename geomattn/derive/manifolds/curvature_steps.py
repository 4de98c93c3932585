"""From a metric to its curvature."""

from __future__ import annotations

import contextlib
import itertools

import sympy

from geomattn.derive.document_parts import Step, Table, rounded
from geomattn.derive.manifolds.derivation_draft import LONGEST_STEP, SHORT, Display, Draft, Staged, TooLong
from geomattn.derive.manifolds.metric_steps import MetricSteps
from geomattn.derive.manifolds.stages import Stages
from geomattn.geometry.metric_sources import Gaussian
from geomattn.geometry.verdict import Verdict

# Past this, a contraction in names only repeats its general formula, and numbers say more.
_LONGEST_CONTRACTION = 90
GAUSS_EQUATION = (
    r"R_{abcd} = \langle \mathrm{II}_{ac}, \mathrm{II}_{bd} \rangle "
    r"- \langle \mathrm{II}_{ad}, \mathrm{II}_{bc} \rangle"
)
_NORMAL_PART = r"\mathrm{II}_{ab} = \mu_{,ab} - \Gamma^{c}_{ab} \, \mu_{,c}"
_RAISED = r"\Gamma^{a}_{bc} = g^{ae} \, \Gamma_{ebc}"
_FROM_THE_MAP = r"\Gamma_{abc} = \langle \mu_{,a}, \mu_{,bc} \rangle"
_QUADRATIC = r"\Gamma_{ead} \, \Gamma^{e}_{bc} - \Gamma_{eac} \, \Gamma^{e}_{bd}"


class CurvatureSteps:
    """The sections after the metric. ``flat`` is the verdict, if it proves that Riemann vanishes."""

    def __init__(self, draft: Draft, metric: MetricSteps, flat: Verdict | None) -> None:
        self.draft, self.metric, self.flat = draft, metric, flat
        self.stages = Stages(draft, metric)
        draft.is_flat = flat is not None and draft.dimension > 1
        self.limit = LONGEST_STEP if draft.dimension == 2 else _LONGEST_CONTRACTION
        self._determinant: sympy.Expr | None = None

    def write(self) -> None:
        draft = self.draft
        self._inverse()
        if draft.dimension == 1:
            return
        if not isinstance(draft.setting.source, Gaussian):
            self._from_the_metric()
        elif self.flat and self.flat.method in ("affine", "hull"):
            self._totally_geodesic(self.flat.method)
        elif not self._through_the_normal():
            self._through_the_connection()
        self._curvature()

    def _inverse(self) -> None:
        draft = self.draft
        determinant = draft.tensor("determinant", self.stages.determinant)
        if draft.has("determinant") and (label := draft.value("determinant")) == draft.label("determinant"):
            self._determinant = draft.closed(lambda closed: closed.geometry.determinant(), ())
            if self._determinant is not None and self._determinant.is_Add:
                draft.glossary.stand_for(self._determinant, label)
        draft.add(
            "The determinant and the inverse are",
            [r"\Delta = \det g", r"(g^{ab}) = (g_{ab})^{-1}"],
            determinant,
            draft.tensor("inverse_metric", self.stages.inverse_metric, short=SHORT // 2, limit=self.limit),
            heading="The inverse metric",
        )

    def _totally_geodesic(self, method: str) -> None:
        draft, connection = self.draft, []
        with contextlib.suppress(TooLong):
            connection.append(
                draft.vanishing("christoffel")
                if method == "affine"
                else draft.in_general("christoffel", short=SHORT // 2)
            )
        why = {
            "affine": r"The map is affine between its kinks, so $\mu_{,ab} = 0$ away from them."
            if draft.has_kinks
            else r"The map is affine, so $\mu_{,ab} = 0$.",
            "hull": f"The image lies in an affine space of dimension {draft.dimension}, which the "
            r"tangent vectors $\mu_{,c}$ span. So $\mu_{,ab}$ is tangent, and has no normal part.",
        }[method]
        draft.add(
            "It is the normal part of the map's second derivatives. "
            + why
            + " Summing over repeated coordinate indices,",
            [_FROM_THE_MAP, _RAISED, _NORMAL_PART],
            *connection,
            draft.vanishing("second_fundamental_form"),
            heading="The second fundamental form",
        )
        self._riemann("The Gauss equation gives", [GAUSS_EQUATION], None)

    def _second_derivatives(self) -> None:
        steps = self.metric.map
        display = steps.derivatives(2)
        rules = steps.lines_for(2, display)
        sentence = r"Differentiating once more gives $\mu_{,ab} = \partial_a \partial_b \mu$"
        sentence += f".{steps.words_before(rules)}" if rules else ":"
        if display.equations or rules:
            self.draft.add(sentence, rules, display, heading="Second derivatives")

    def _through_the_normal(self) -> bool:
        """A surface in three dimensions has one normal, and needs no Christoffel symbols."""
        draft, notation = self.draft, self.draft.notation
        self._second_derivatives()
        if not (self.stages.has_one_normal and draft.has("determinant")):
            return False
        try:
            display = draft.show(self.stages.name_the_normal())
        except TooLong:
            self.stages.form = {}
            return False
        tangents = (notation.derivative(notation.name(r"\mu"), [a]).name for a in draft.axes)
        formulas = [r"L_{ab} = \langle N, \mu_{,ab} \rangle", r"\mathrm{II}_{ab} = L_{ab} \, N / \Delta"]
        draft.steps.append(
            Step(
                notation.say(
                    r"The surface has one normal $N$, with $\langle N, N \rangle = \Delta$. The second "
                    r"fundamental "
                    r"form is the normal part of $\mu_{,ab}$:"
                ),
                formula=[notation.write("N = ") + r" \times ".join(tangents), *map(notation.write, formulas)],
                equations=display.equations,
                heading="The second fundamental form",
            )
        )
        self._riemann(
            "The Gauss equation gives its one independent component:",
            [GAUSS_EQUATION + r" = (L_{ac} L_{bd} - L_{ad} L_{bc}) / \Delta"],
            self.stages.rule("riemann_lowered"),
        )
        return True

    def _through_the_connection(self) -> None:
        draft = self.draft
        draft.add(
            r"They give the tangent part of $\mu_{,bc}$. Summing over repeated coordinate indices,",
            [_FROM_THE_MAP, _RAISED],
            *self._christoffel(),
            heading="The Christoffel symbols",
        )
        in_numbers = not draft.has("christoffel") and draft.dimension == 2 and not self.flat
        if in_numbers:
            self._normal_products()
        expanded = (
            r"R_{abcd} = \langle \mu_{,ac}, \mu_{,bd} \rangle - \langle \mu_{,ad}, \mu_{,bc} \rangle + "
        )
        self._riemann(
            "The Gauss equation gives"
            if in_numbers
            else f"With the second fundamental form ${_NORMAL_PART}$, the Gauss equation gives",
            [GAUSS_EQUATION] if in_numbers else [GAUSS_EQUATION, expanded + _QUADRATIC],
            self.stages.rule("riemann_lowered"),
        )

    def _normal_products(self) -> None:
        draft = self.draft
        pairs = list(itertools.combinations_with_replacement(draft.axes, 2))
        products = draft.sample.normal_products(list(itertools.product(pairs, pairs)))
        draft.quantities_in_numbers.add("second_fundamental_form")
        names = [draft.notation.component(r"\mathrm{II}", pair) for pair in pairs]
        rows = [[name, *map(rounded, products[3 * row : 3 * row + 3])] for row, name in enumerate(names)]
        draft.steps.append(
            Step(
                draft.notation.say(
                    rf"What is left of $\mu_{{,ab}}$ is normal: ${_NORMAL_PART}$. "
                    "At $x_0$ these three vectors have the inner products"
                ),
                table=Table([draft.notation.name(r"\langle \cdot, \cdot \rangle"), *names], rows),
                heading="The second fundamental form",
            )
        )

    def _from_the_metric(self) -> None:
        draft = self.draft
        draft.add(
            "They follow from the derivatives $g_{ab,c} = \\partial_c g_{ab}$. Summing over repeated "
            "coordinate indices,",
            [r"\Gamma_{abc} = \tfrac{1}{2} \left(g_{ab,c} + g_{ac,b} - g_{bc,a}\right)", _RAISED],
            *self._christoffel(),
            heading="The Christoffel symbols",
        )
        self._riemann(
            r"With its first index lowered, $R^{a}{}_{bcd} = \Gamma^{a}_{bd,c} - \Gamma^{a}_{bc,d} "
            r"+ \Gamma^{a}_{ce} \Gamma^{e}_{bd} - \Gamma^{a}_{de} \Gamma^{e}_{bc}$ becomes",
            [
                r"R_{abcd} = \tfrac{1}{2} \left(g_{ad,bc} + g_{bc,ad} - g_{ac,bd} - g_{bd,ac}\right) + "
                + _QUADRATIC
            ],
            self.stages.rule("riemann_lowered"),
        )

    def _christoffel(self) -> list[Display]:
        names = ("christoffel_first_kind", "christoffel")
        return [self.draft.tensor(name, self.stages.rule(name), limit=self.limit) for name in names]

    def _riemann(self, sentence: str, formulas: list[str], staged: Staged) -> None:
        draft = self.draft
        display = (
            draft.vanishing("riemann_lowered")
            if self.flat
            else draft.tensor("riemann_lowered", staged, short=2 * SHORT, limit=2 * self.limit)
        )
        draft.add(sentence, formulas, display, heading="The Riemann tensor")

    def _curvature(self) -> None:
        draft = self.draft
        draft.glossary.stand_for(self._determinant, None)  # the result is quoted on its own

        def quantity(name: str, short: int) -> Display:
            return (
                draft.vanishing(name)
                if self.flat
                else draft.tensor(name, self.stages.rule(name), short=short, limit=self.limit)
            )

        if draft.dimension == 2:
            draft.add(
                "On a surface the Riemann tensor comes down to the Gaussian curvature $K$, which is half "
                "the scalar "
                "curvature:",
                [r"R_{abcd} = K \left(g_{ac} \, g_{bd} - g_{ad} \, g_{bc}\right)"],
                quantity("gaussian_curvature", 3 * SHORT),
                heading="Curvature",
            )
            return
        draft.add(
            "Contraction gives the Ricci tensor and the scalar curvature:",
            [r"\mathrm{Ric}_{bd} = g^{ac} R_{abcd}", r"R = g^{bd} \, \mathrm{Ric}_{bd}"],
            quantity("ricci", SHORT),
            quantity("scalar_curvature", 3 * SHORT),
            heading="Curvature",
        )
