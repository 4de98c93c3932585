"""The derivation of a manifold for all sizes: a proposition, its formulas, the verdict and a check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Citation, Label, Prose, Step, checked
from geomattn.derive.general.evidence import check_step, verdict_step
from geomattn.derive.general.wording import Wording
from geomattn.derive.index_equation import IndexEquation, name_given, names_used
from geomattn.derive.manifolds.manifold_derivation import SECTIONS, named
from geomattn.derive.numbering import RESULT
from geomattn.derive.selection import read_sections
from geomattn.errors import DegenerateMetricError
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.geometry.general.manifold import GeneralManifold
from geomattn.geometry.verdict import Verdict
from geomattn.indexed.atoms import Applied, inside
from geomattn.indexed.notation import reading_of
from geomattn.indexed.weights import Weight

_CLAIMS = {
    "flat": "Then $g$ is flat wherever it is smooth and not degenerate.",
    "curved": r"Then the image of $\mu$ is curved for some sizes and values.",
    "undecided": "Whether $g$ is flat is not decided here.",
}
_CHRISTOFFEL = r"\Gamma_{abc} = \tfrac12 (\partial_b g_{ac} + \partial_c g_{ab} - \partial_a g_{bc})"
_INTRINSIC_RIEMANN = (
    r"R_{abcd} = \tfrac12 \left(\partial_b \partial_c g_{ad} + \partial_a \partial_d g_{bc} "
    r"- \partial_a \partial_c g_{bd} - \partial_b \partial_d g_{ac}\right) "
    r"+ \sum_{e, f} g^{ef} \left(\Gamma_{ead} \Gamma_{fbc} - \Gamma_{eac} \Gamma_{fbd}\right)"
)


def derive_general(
    manifold: GeneralManifold,
    setting: GeneralSetting,
    *,
    title: str | None = None,
    sections: str | Sequence[str] | None = None,
    letters: str | Sequence[str] | None = None,
) -> Derivation:
    """See ``GeneralManifold.derivation``."""
    checked([] if title is None else [title], str, "title")
    if sections is not None:
        read_sections(sections, [RESULT, *(x for x in dict.fromkeys(SECTIONS.values()) if x != "rank")])
    if title is None:
        title = f"The curvature of {'weights' if setting.of_weights else 'a map'} of any size"
    appendix = _Appendix(manifold, setting, letters)
    steps, verdict = appendix.steps(), manifold.flatness()
    check, is_regular = check_step(steps, appendix.wording)
    steps += [verdict_step(verdict, appendix.wording), check]
    derivation = Derivation(
        title, [*map(named, steps)], proposition=appendix.proposition(verdict, is_regular)
    )
    return derivation if sections is None else derivation.only(sections)


class _Appendix:
    def __init__(
        self, manifold: GeneralManifold, setting: GeneralSetting, letters: str | Sequence[str] | None
    ) -> None:
        self.manifold, self.setting = manifold, setting
        self.wording = Wording(setting, reading_of(manifold.output).notation, letters)
        self.equations: dict[sympy.Basic, IndexEquation] = {}
        self.results: dict[str, IndexEquation] = {}
        atoms = inside([reading_of(manifold.output).terms])
        self.has_weights = any(isinstance(x, Weight) for x in atoms)
        self.functions = {x.name for x in atoms if isinstance(x, Applied)}

    def lines(self, *quantities: str) -> list[IndexEquation]:
        """Each quantity, after those of its names that are new."""
        new, wording = [], self.wording
        for quantity in quantities:
            formula = self.manifold.formula(quantity)
            lines = reading_of(formula).lines(formula)
            for place, (line, sizes) in enumerate(lines, 1):
                equation = IndexEquation(
                    *map(wording.relettered, line),
                    setting=self.setting,
                    notation=wording.notation,
                    sizes=sizes,
                    gives=quantity if place == len(lines) else "",
                )
                if self.equations.setdefault(name_given(equation), equation) is equation or equation.gives:
                    new.append(equation)
            self.results[quantity] = equation
        return new

    def step(self, heading: str, sentence: Prose, *quantities: str, formula: str = "") -> Step:
        equations = self.lines(*quantities)
        words = self.wording.glossary(x for x in equations if not x.gives)
        if formula:
            formula = self.wording.write(formula)
            return Step(
                sentence, formula=formula, link=(*words, "Here"), equations=equations, heading=heading
            )
        return Step((*sentence, " ", *words, "Then"), equations=equations, heading=heading)

    def steps(self) -> list[Step]:
        """The map's step is worded last, as it lists every index."""
        say, of_map = self.wording.say, self.lines("output")
        rules = (
            r" The derivative of a mean under softmax weights is the mean of the derivative, plus the "
            "covariance with the derivative of the logits."
        ) * self.has_weights + r" The sigmoid has $\sigma' = \sigma (1 - \sigma)$." * (
            "sigmoid" in self.functions
        )
        sentence = say(
            r"The chain rule, step by step through the map, gives $J_{ia} = \partial_a \mu_i$." + rules
        )
        steps = [self.step("The Jacobian", sentence, "jacobian")]
        try:
            for step in self._of_weights() if self.setting.of_weights else self._of_outputs():
                steps.append(step)
        except DegenerateMetricError:
            steps.append(
                Step(
                    "The metric is singular at all sizes, so it has no curvature.",
                    heading="The inverse metric",
                )
            )
            return [self._map(of_map), *steps]
        sentence = say(
            r"Contract to the Ricci tensor $\mathrm{Ric}_{bd} = \sum_{a, c} g^{ac} R_{abcd}$ and the scalar "
            r"curvature $R = \sum_{a, b} g^{ab} \, \mathrm{Ric}_{ab}$. On a surface $R$ is twice the "
            "Gaussian curvature."
        )
        steps.append(self.step("Curvature", sentence, "ricci", "scalar_curvature"))
        return [self._map(of_map), *steps]

    def _map(self, equations: list[IndexEquation]) -> Step:
        wording = self.wording
        constants = wording.constants()
        sentence = wording.say(
            "The coordinates are the entries of $q$.{constants} Indices run from 0: {ranges}. Every sum is "
            "written, so an index that is only repeated is not summed. {words}The map is",
            constants=constants and (" The map depends on ", *constants, "."),
            ranges=wording.ranges(self.equations.values()),
            words=wording.glossary(equations),
        )
        return Step(sentence, equations=equations, heading="The map")

    def _inverse(self) -> Step:
        sentence = r"From here on, assume $\det g \neq 0$, and let $g^{ab}$ be the entries of the inverse."
        return self.step("The inverse metric", self.wording.say(sentence), "inverse_metric")

    def _of_outputs(self) -> Iterator[Step]:
        say = self.wording.say
        rule = " The same rule takes each cumulant to the next." * self.has_weights
        weighted = "" if self.setting.covariance is None else ", weighted by the inverse covariance"
        yield self.step(
            "Second derivatives",
            say(r"Differentiate again, for $H_{iab} = \partial_a \partial_b \mu_i$." + rule),
            "second_derivative",
        )
        yield self.step(
            "The Fisher-Rao metric",
            say(
                r"The metric of a family of densities is $g_{ab} = \mathbb{E}[\partial_a \log p \; "
                r"\partial_b \log p]$. For the Gaussian $p =${gaussian} that is the inner product of "
                f"the Jacobian's columns{weighted}.",
                gaussian=self._gaussian(),
            ),
            "metric",
        )
        yield self._inverse()
        yield self.step(
            "The second fundamental form",
            say(
                "In that inner product, split the second derivative in two. The Christoffel symbols "
                r"$\Gamma$ give its tangent part, and the second fundamental form $\mathrm{II}$ is the "
                "normal part."
            ),
            *("christoffel_first_kind", "christoffel", "second_fundamental_form"),
        )
        yield self.step(
            "The Riemann tensor",
            say(
                "The covariance is constant, so the space of outputs is flat, and the Gauss equation "
                r"gives the curvature from $\mathrm{II}$ alone."
            ),
            "riemann_lowered",
        )

    def _of_weights(self) -> Iterator[Step]:
        say = self.wording.say
        yield self.step(
            "The Fisher-Rao metric",
            say(r"The metric is the covariance of $\partial_a \log \mu_i$ under the weights:"),
            "metric",
            formula=r"g_{ab} = \sum_i \frac{J_{ia} J_{ib}}{\mu_i}",
        )
        yield self._inverse()
        yield self.step(
            "The Christoffel symbols",
            say("Those of the first kind come from the metric's derivatives:"),
            "christoffel_first_kind",
            formula=_CHRISTOFFEL,
        )
        yield self.step(
            "The Riemann tensor",
            say("With all its indices lowered, it is"),
            "riemann_lowered",
            formula=_INTRINSIC_RIEMANN,
        )

    def _gaussian(self) -> Label:
        wording, spread = self.wording, "I"
        if (covariance := self.setting.covariance) is not None:
            option, rank = covariance.output.option, len(covariance.output.shape)
            if rank:
                name = wording.name(option.name).name
                spread = name if rank == 2 else rf"\mathrm{{diag}}\, {name}"
            else:
                variance = self.setting.unknowns.value(option.exact.item())
                spread = wording.printer.factors([variance]) + r" \, I"
        return Label(wording.write(r"\mathcal{N}(\mu, ") + f"{spread})")

    def proposition(self, verdict: Verdict, is_regular: bool) -> Step:
        wording, of_weights = self.wording, self.setting.of_weights
        shown = ["metric", "riemann_lowered"]
        if not of_weights:
            shown = ["jacobian", "second_derivative", "metric", "second_fundamental_form", "riemann_lowered"]
        equations = [self.results[name] for name in shown if name in self.results]
        names = set().union(*map(names_used, equations)) - {*map(name_given, equations)}
        names &= self.equations.keys()
        spaces = rf" \colon {wording.space(wording.size)} \to {wording.space(wording.outputs)}"
        family = (
            ("distributions ", Label(wording.write(r"\mu(q)")))
            if of_weights
            else ("Gaussians ", self._gaussian())
        )
        nouns = "the metric is" if of_weights else r"the derivatives of $\mu$ and the metric are"
        if "riemann_lowered" in self.results:
            nouns = r"the metric and, where $\det g \neq 0$, {}the Riemann tensor are"
            nouns = (
                nouns.format("")
                if of_weights
                else r"the derivatives of $\mu$, " + nouns.format("the second fundamental form and ")
            )
        claim = _CLAIMS[verdict.status] if "riemann_lowered" in self.results else "Then $g$ is singular."
        if "riemann_lowered" in self.results and not is_regular:
            claim += " No numerical trial found a point at which $g$ has an inverse."
        sentence = wording.say(
            "Let {arrow} be the map{map}, and $g$ the Fisher-Rao metric of the {family}. "
            f"{claim} For all sizes and values{{kinks}}{{names}}, {nouns}",
            arrow=Label(wording.write(r"\mu") + spaces),
            map=Citation("map"),
            family=family,
            kinks="" if self.functions.isdisjoint(("step", "sign")) else ", off the map's kinks",
            names=(", with the names", Citation(*sorted(names, key=str))) if names else "",
        )
        return Step(sentence, equations=equations)
