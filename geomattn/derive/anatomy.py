"""What a map is made of, for the maps that geomattn supplies: their formulas in matrix notation."""

from __future__ import annotations

from typing import Any

import sympy as sp

from geomattn.attention.head import Head
from geomattn.derive.notation import Notation
from geomattn.derive.steps import Definition, Prose, Step, Table, rounded
from geomattn.derive.workings import Workings
from geomattn.geometry.maps import Composition, Slice, UserMap
from geomattn.geometry.setting import Setting
from geomattn.geometry.sources import Weights
from geomattn.numeric.balls import Balls
from geomattn.numeric.constant import object_array
from geomattn.numeric.jet import Jet

_MOST_WEIGHTS = 8
_LARGEST_SHOWN = 8


class Anatomy:
    """``function`` is the outermost map of a manifold, and ``inner`` the maps that run before it."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        parts = [part for part in _parts(setting.source.maps[0]) if type(part).__name__ != "_AsVector"]
        function, self.inner = (
            getattr(parts[0], "function", None) if isinstance(parts[0], UserMap) else None,
            parts[1:],
        )
        self.is_weights = isinstance(setting.source, Weights) and (
            hasattr(function, "_head") or hasattr(function, "__self__")
        )
        self.function = (
            getattr(function, "_head", getattr(function, "__self__", None)) if self.is_weights else function
        )
        self.is_affine = all(isinstance(part, Slice) for part in self.inner)
        self.head = self.function if type(self.function) is Head else None
        self.gate = None if self.is_weights else getattr(self.function, "_gate", None)

    def has_weights(self) -> bool:
        return hasattr(self.function, "attended_weights") or hasattr(self.function, "weights")

    def variables(self, manifold: Any) -> list[str]:
        density = getattr(manifold, "_density", None)
        return [x.name for x in density.support] if density else []

    def describe(
        self, notation: Notation, letter: str, *, with_data: bool
    ) -> tuple[Prose, list[str], list[Definition]]:
        """A sentence, the general formulas, and the matrices in them. No formulas if the map is unknown."""
        if self.head is None:
            return (), [], []
        head = self.head
        (count, size), outputs = head._keys.shape, head._values.shape[1]
        text = rf"A head attends from a query $\mathbf{{q}} \in \mathbb{{R}}^{{{size}}}$ to {count} keys, the rows of $\mathbf{{K}}$"
        text += (
            ""
            if self.is_weights
            else rf", and mixes the rows of $\mathbf{{V}}$, which are values in $\mathbb{{R}}^{{{outputs}}}$"
        )
        text += (
            ". Masked keys are left out" * (not head._mask.all())
            + ". A sigmoid gate scales the result" * (self.gate is not None)
            + "."
        )
        formulas = [
            self._input(r"\mathbf{q}"),
            rf"z = {self._scores()} \mathbf{{q}}",
            r"w = \mathrm{softmax}(z)",
        ]
        if not self.is_weights:
            formulas += (
                [r"\mu = \mathbf{V}^{\top} w"]
                if self.gate is None
                else [r"y = \mathbf{V}^{\top} w", *self._gating(r"\mathbf{q}")]
            )
        data = {
            r"\mathbf{K}": head._keys,
            r"\mathbf{G}": head._metric,
            r"\mathbf{V}": None if self.is_weights else head._values,
        }
        if self.gate is not None:
            data |= {r"\mathbf{W}": self.gate.weights, r"\mathbf{b}": self.gate.bias}
        if len(self.inner) == 1 and self.is_affine:
            data |= {r"\mathbf{q}_0": self.inner[0].origin, r"\mathbf{B}": self.inner[0].directions}
        scalars = {r"\mathsf{c}": head._scale, r"\kappa": self.gate.strength if self.gate else None}
        shown = {
            name: sp.Matrix(x.exact)
            for name, x in data.items()
            if x is not None and with_data and max(x.shape) <= _LARGEST_SHOWN
        }
        shown |= {
            name: x.exact.item() for name, x in scalars.items() if x is not None and x.exact.item() != 1
        }
        return (
            notation.say(text),
            formulas,
            [Definition(notation.name(name), x.xreplace(self.setting.values)) for name, x in shown.items()],
        )

    def _input(self, name: str) -> str:
        if not self.inner:
            return f"{name} = x"
        return rf"{name} = {name}_0 + \mathbf{{B}}^{{\top}} x" if self.is_affine else f"{name} = {name}(x)"

    def _scores(self) -> str:
        assert self.head is not None
        return (
            r"\mathsf{c} \, " * (self.head._scale.exact.item() != 1)
            + r"\mathbf{K}"
            + r" \mathbf{G}" * (self.head._metric is not None)
        )

    def _gating(self, source: str) -> list[str]:
        factor = "s" if self.gate.strength.exact.item() == 1 else r"(1 - \kappa + \kappa \, s)"
        bias = r" + \mathbf{b}" * (self.gate.bias is not None)
        return [rf"s = \sigma(\mathbf{{W}} {source}{bias})", rf"\mu = {factor} \odot y"]

    def derivatives(self, order: int, letter: str) -> list[str]:
        """A head's first or second derivatives in matrix notation."""
        if self.head is None or not self.is_affine:
            return []
        mixed, by = "y" if self.gate else r"\mu", "ab"[:order]
        strength = "" if self.gate is None or self.gate.strength.exact.item() == 1 else r"\kappa \, "
        factor = r"(1 - \kappa + \kappa \, s)" if strength else "s"
        if order == 1:
            rules = [
                rf"z_{{,a}} = {self._scores()} \mathbf{{q}}_{{,a}}",
                r"\hat{z}_a = z_{,a} - (w^{\top} z_{,a}) \, \mathbf{1}",
                r"w_{,a} = w \odot \hat{z}_a",
            ]
            gated = [
                r"s_{,a} = s \odot (1 - s) \odot \mathbf{W} \mathbf{q}_{,a}",
                rf"\mu_{{,a}} = {factor} \odot y_{{,a}} + {strength}s_{{,a}} \odot y",
            ]
        else:
            rules = [
                r"w_{,ab} = w \odot \hat{z}_a \odot \hat{z}_b - \left(w^{\top} (\hat{z}_a \odot \hat{z}_b)\right) w"
            ]
            gated = [
                r"s_{,ab} = s_{,a} \odot (1 - 2 s) \odot \mathbf{W} \mathbf{q}_{,b}",
                rf"\mu_{{,ab}} = {factor} \odot y_{{,ab}} + {strength}(s_{{,a}} \odot y_{{,b}} + s_{{,b}} \odot y_{{,a}} + s_{{,ab}} \odot y)",
            ]
        rules += [rf"{mixed}_{{,{by}}} = \mathbf{{V}}^{{\top}} w_{{,{by}}}"] * (not self.is_weights)
        return rules + gated * (self.gate is not None)

    def weights_at(self, work: Workings) -> list[Step]:
        """The largest attention weights at the sample."""
        if not hasattr(self.function, "attended_weights"):
            return []

        def weights(*_: Any) -> list[Any]:
            balls = Balls(work.sample.values)
            x = Jet.variables(
                balls, 0, balls.expressions_of(object_array(self.setting.coordinates, (work.dimension,)))
            )
            for part in reversed(self.inner):
                x = part(x)
            return list(self.function.attended_weights(x).value.flat)

        values = [rounded(value, digits=4) for value in work.sample.numbers(weights)]
        largest = sorted(range(len(values)), key=lambda j: -values[j])[:_MOST_WEIGHTS]
        say, work.has_numbers = work.notation.say, True
        which = (
            "the weights"
            if len(values) == len(largest)
            else f"the {len(largest)} largest of the {len(values)} weights"
        )
        sentence = say(
            "The map is too large to write out, so numbers are given at the point {point}. There {which} are",
            point=work.sample.description(work.notation),
            which=which,
        )
        return [
            Step(
                sentence,
                table=Table(
                    [say("$j$"), *(j + 1 for j in largest)], [[say("$w_j$"), *(values[j] for j in largest)]]
                ),
            )
        ]


def _parts(function: Any) -> list[Any]:
    return (
        [*_parts(function.outer), *_parts(function.inner)]
        if isinstance(function, Composition)
        else [function]
    )
