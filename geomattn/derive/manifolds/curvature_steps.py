"""From a metric to its curvature."""

from __future__ import annotations

import contextlib
import itertools

import sympy as sp

from geomattn.derive.manifolds.metric_steps import MetricSteps
from geomattn.derive.manifolds.sheet import is_trivial
from geomattn.derive.manifolds.workings import LONGEST_STEP, SHORT, Instances, Staged, TooLong, Workings
from geomattn.derive.steps import Step, Table, rounded
from geomattn.geometry.sources import Gaussian
from geomattn.geometry.verdict import Verdict

_LARGEST_BY_COFACTORS = 3
# Past this, a contraction in names only repeats its general formula, and numbers say more.
_LONGEST_CONTRACTION = 90
_GAUSS = (
    r"R_{abcd} = \langle \mathrm{II}_{ac}, \mathrm{II}_{bd} \rangle "
    r"- \langle \mathrm{II}_{ad}, \mathrm{II}_{bc} \rangle"
)
_NORMAL_PART = r"\mathrm{II}_{ab} = \mu_{,ab} - \Gamma^{c}_{ab} \, \mu_{,c}"
_RAISED = r"\Gamma^{a}_{bc} = g^{ae} \, \Gamma_{ebc}"
_FROM_THE_MAP = r"\Gamma_{abc} = \langle \mu_{,a}, \mu_{,bc} \rangle"
_QUADRATIC = r"\Gamma_{ead} \, \Gamma^{e}_{bc} - \Gamma_{eac} \, \Gamma^{e}_{bd}"


class CurvatureSteps:
    """``flat`` is the verdict, if it proves that the Riemann tensor vanishes."""

    def __init__(self, work: Workings, metric: MetricSteps, flat: Verdict | None) -> None:
        self.work, self.metric, self.flat = work, metric, flat
        work.is_flat = flat is not None and work.dimension > 1
        self.limit = LONGEST_STEP if work.dimension == 2 else _LONGEST_CONTRACTION
        self._determinant: sp.Expr | None = None

    def write(self) -> None:
        work = self.work
        self._inverse()
        if work.dimension == 1:
            return
        if not isinstance(work.setting.source, Gaussian):
            self._from_the_metric()
        elif self.flat and self.flat.method in ("affine", "hull"):
            self._totally_geodesic(self.flat.method)
        elif not self._through_the_normal():
            self._through_the_connection()
        self._curvature()

    def _inverse(self) -> None:
        work, n = self.work, self.work.dimension

        def matrix() -> sp.Matrix:
            result = sp.Matrix(n, n, lambda a, b: work.value("metric", a, b))
            if n > _LARGEST_BY_COFACTORS and not result.is_diagonal():
                raise TooLong
            return result

        def inverse(a: int, b: int) -> sp.Expr:
            if (g := matrix()).is_diagonal():
                return 1 / g[a, a] if a == b else sp.S.Zero
            return g.cofactor(a, b) / work.value("determinant")

        determinant = work.tensor("determinant", lambda: matrix().det("laplace"))
        if work.has("determinant") and (label := work.value("determinant")) == work.label("determinant"):
            self._determinant = work.closed(lambda closed: closed.geometry.determinant(), ())
            if self._determinant is not None and self._determinant.is_Add:
                work.sheet.stand_for(self._determinant, label)
        work.add(
            "The determinant and the inverse are",
            [r"\Delta = \det g", r"(g^{ab}) = (g_{ab})^{-1}"],
            determinant,
            work.tensor("inverse_metric", inverse, short=SHORT // 2, limit=self.limit),
            heading="The inverse metric",
        )

    def _totally_geodesic(self, method: str) -> None:
        work, connection = self.work, []
        with contextlib.suppress(TooLong):
            connection.append(
                work.vanishing("christoffel")
                if method == "affine"
                else work.in_general("christoffel", short=SHORT // 2)
            )
        why = {
            "affine": r"The map is affine between its kinks, so $\mu_{,ab} = 0$ away from them."
            if work.has_kinks
            else r"The map is affine, so $\mu_{,ab} = 0$.",
            "hull": f"The image lies in an affine space of dimension {work.dimension}, which the "
            r"tangent vectors $\mu_{,c}$ span. So $\mu_{,ab}$ is tangent, and has no normal part.",
        }[method]
        work.add(
            "It is the normal part of the map's second derivatives. "
            + why
            + " Summing over repeated indices,",
            [_FROM_THE_MAP, _RAISED, _NORMAL_PART],
            *connection,
            work.vanishing("second_fundamental_form"),
            heading="The second fundamental form",
        )
        self._riemann("The Gauss equation gives", [_GAUSS], None)

    def _second_derivatives(self) -> None:
        steps = self.metric.map
        instances = steps.derivatives(2)
        sentence = r"Differentiating once more gives $\mu_{,ab} = \partial_a \partial_b \mu$"
        rules = [] if instances.equations else steps.in_matrices(2)
        # The second derivatives in matrix notation build on the first, in that notation.
        rules = [*steps.in_matrices(1), *rules] if rules and steps.has_jacobian else rules
        sentence += f".{steps.matrix_words(rules)}" if rules else ":"
        if instances.equations or rules:
            self.work.add(sentence, rules, instances, heading="Second derivatives")

    def _through_the_normal(self) -> bool:
        """A surface in three dimensions has one normal, and needs no Christoffel symbols."""
        work, metric, notation = self.work, self.metric, self.work.notation
        self._second_derivatives()
        if work.dimension != 2 or work.setting.shapes != [(3,)] or not work.has("determinant"):
            return False
        pairs = list(itertools.combinations_with_replacement(work.axes, 2))
        try:
            bends = {pair: metric.map.derivative(*pair) for pair in pairs}
            cross = sp.Matrix(metric.map.derivative(0)).cross(sp.Matrix(metric.map.derivative(1)))
            values = work.choose(
                [(0,), (1,), (2,)],
                lambda closed, i: closed.geometry.normal[i],
                cross.__getitem__,
                SHORT // 2,
            )
            labels = [work.sheet.define(notation.entry("N", i), value) for (i,), value in values.items()]
            normal = [value if is_trivial(value) else label for label, value in zip(labels, values.values())]
            values = work.choose(
                pairs,
                lambda closed, a, b: closed.geometry.normal_component(a, b),
                lambda *pair: metric.inner(normal, bends[pair]),
            )
            form = {
                pair: work.sheet.define(notation.component("L", pair), value)
                for pair, value in values.items()
            }
            instances = work.show([*labels, *form.values()])
        except TooLong:
            return False
        tangents = (notation.derivative(notation.name(r"\mu"), [a]).name for a in work.axes)
        formulas = [r"L_{ab} = \langle N, \mu_{,ab} \rangle", r"\mathrm{II}_{ab} = L_{ab} \, N / \Delta"]
        work.steps.append(
            Step(
                notation.say(
                    r"The surface has one normal $N$, with $\langle N, N \rangle = \Delta$. The second "
                    r"fundamental "
                    r"form is the normal part of $\mu_{,ab}$:"
                ),
                formula=[notation.write("N = ") + r" \times ".join(tangents), *map(notation.write, formulas)],
                equations=instances.equations,
                heading="The second fundamental form",
            )
        )
        self._riemann(
            "The Gauss equation gives its one independent component:",
            [_GAUSS + r" = (L_{ac} L_{bd} - L_{ad} L_{bc}) / \Delta"],
            lambda *_: (form[0, 0] * form[1, 1] - form[0, 1] ** 2) / work.value("determinant"),
        )
        return True

    def _through_the_connection(self) -> None:
        work, inner, mu = self.work, self.metric.inner, self.metric.map.derivative
        work.add(
            r"They give the tangent part of $\mu_{,bc}$. Summing over repeated indices,",
            [_FROM_THE_MAP, _RAISED],
            *self._christoffel(lambda a, b, c: inner(mu(a), mu(b, c))),
            heading="The Christoffel symbols",
        )
        in_numbers = not work.has("christoffel") and work.dimension == 2 and not self.flat
        if in_numbers:
            self._normal_products()
        expanded = (
            r"R_{abcd} = \langle \mu_{,ac}, \mu_{,bd} \rangle - \langle \mu_{,ad}, \mu_{,bc} \rangle + "
        )
        self._riemann(
            "The Gauss equation gives"
            if in_numbers
            else f"With the second fundamental form ${_NORMAL_PART}$, the Gauss equation gives",
            [_GAUSS] if in_numbers else [_GAUSS, expanded + _QUADRATIC],
            lambda a, b, c, d: (
                inner(mu(a, c), mu(b, d)) - inner(mu(a, d), mu(b, c)) + self._quadratic(a, b, c, d)
            ),
        )

    def _normal_products(self) -> None:
        work = self.work
        pairs = list(itertools.combinations_with_replacement(work.axes, 2))
        products = work.sample.normal_products(list(itertools.product(pairs, pairs)))
        work.quantities_in_numbers.add("second_fundamental_form")
        names = [work.notation.component(r"\mathrm{II}", pair) for pair in pairs]
        rows = [[name, *map(rounded, products[3 * row : 3 * row + 3])] for row, name in enumerate(names)]
        work.steps.append(
            Step(
                work.notation.say(
                    rf"What is left of $\mu_{{,ab}}$ is normal: ${_NORMAL_PART}$. "
                    "At $x_0$ these three vectors have the inner products"
                ),
                table=Table([work.notation.name(r"\langle \cdot, \cdot \rangle"), *names], rows),
                heading="The second fundamental form",
            )
        )

    def _from_the_metric(self) -> None:
        work = self.work

        def g(a: int, b: int, *by: int) -> sp.Expr:
            return work.sheet.derivative(work.value("metric", a, b), *by)

        work.add(
            "They follow from the derivatives $g_{ab,c} = \\partial_c g_{ab}$. Summing over repeated "
            "indices,",
            [r"\Gamma_{abc} = \tfrac{1}{2} \left(g_{ab,c} + g_{ac,b} - g_{bc,a}\right)", _RAISED],
            *self._christoffel(lambda a, b, c: (g(a, b, c) + g(a, c, b) - g(b, c, a)) / 2),
            heading="The Christoffel symbols",
        )
        self._riemann(
            r"With its first index lowered, $R^{a}{}_{bcd} = \Gamma^{a}_{bd,c} - \Gamma^{a}_{bc,d} "
            r"+ \Gamma^{a}_{ce} \Gamma^{e}_{bd} - \Gamma^{a}_{de} \Gamma^{e}_{bc}$ becomes",
            [
                r"R_{abcd} = \tfrac{1}{2} \left(g_{ad,bc} + g_{bc,ad} - g_{ac,bd} - g_{bd,ac}\right) + "
                + _QUADRATIC
            ],
            lambda a, b, c, d: (
                (g(a, d, b, c) + g(b, c, a, d) - g(a, c, b, d) - g(b, d, a, c)) / 2
                + self._quadratic(a, b, c, d)
            ),
        )

    def _christoffel(self, first_kind: Staged) -> list[Instances]:
        work = self.work

        def raised(a: int, b: int, c: int) -> sp.Expr:
            return sp.Add(
                *(
                    work.value("inverse_metric", a, e) * work.value("christoffel_first_kind", e, b, c)
                    for e in work.axes
                )
            )

        return [
            work.tensor("christoffel_first_kind", first_kind, limit=self.limit),
            work.tensor("christoffel", raised, limit=self.limit),
        ]

    def _quadratic(self, a: int, b: int, c: int, d: int) -> sp.Expr:
        def product(e: int, lower: tuple[int, int], upper: tuple[int, int]) -> sp.Expr:
            return self.work.value("christoffel_first_kind", e, *lower) * self.work.value(
                "christoffel", e, *upper
            )

        return sp.Add(*(product(e, (a, d), (b, c)) - product(e, (a, c), (b, d)) for e in self.work.axes))

    def _riemann(self, sentence: str, formulas: list[str], staged: Staged) -> None:
        work = self.work
        instances = (
            work.vanishing("riemann_lowered")
            if self.flat
            else work.tensor("riemann_lowered", staged, short=2 * SHORT, limit=2 * self.limit)
        )
        work.add(sentence, formulas, instances, heading="The Riemann tensor")

    def _curvature(self) -> None:
        work, value = self.work, self.work.value
        work.sheet.stand_for(self._determinant, None)  # the result is quoted on its own

        def quantity(name: str, staged: Staged, short: int) -> Instances:
            return (
                work.vanishing(name)
                if self.flat
                else work.tensor(name, staged, short=short, limit=self.limit)
            )

        if work.dimension == 2:
            work.add(
                "On a surface the Riemann tensor comes down to the Gaussian curvature $K$, which is half "
                "the scalar "
                "curvature:",
                [r"R_{abcd} = K \left(g_{ac} \, g_{bd} - g_{ad} \, g_{bc}\right)"],
                quantity(
                    "gaussian_curvature",
                    lambda: value("riemann_lowered", 0, 1, 0, 1) / value("determinant"),
                    3 * SHORT,
                ),
                heading="Curvature",
            )
            return
        pairs = list(itertools.product(work.axes, repeat=2))
        work.add(
            "Contraction gives the Ricci tensor and the scalar curvature:",
            [r"\mathrm{Ric}_{bd} = g^{ac} R_{abcd}", r"R = g^{bd} \, \mathrm{Ric}_{bd}"],
            quantity(
                "ricci",
                lambda b, d: sp.Add(
                    *(value("inverse_metric", a, c) * value("riemann_lowered", a, b, c, d) for a, c in pairs)
                ),
                SHORT,
            ),
            quantity(
                "scalar_curvature",
                lambda: sp.Add(*(value("inverse_metric", *p) * value("ricci", *p) for p in pairs)),
                3 * SHORT,
            ),
            heading="Curvature",
        )
