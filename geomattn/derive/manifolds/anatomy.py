"""What a map is made of, for the maps that geomattn supplies: their formulas in matrix notation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from geomattn.attention.gate import Gate, Gated
from geomattn.attention.head import Head, _AttendedWeights
from geomattn.attention.layers import MultiHead, ResidualStack
from geomattn.attention.mobius import MobiusHead
from geomattn.attention.self_attention import FixedPattern, Mixture, SelfAttention
from geomattn.attention.transport import TransportHead
from geomattn.geometry.maps import Composition, Slice, UserMap, _AsVector
from geomattn.geometry.setting import Setting
from geomattn.geometry.sources import Weights
from geomattn.program.constant import Constant

_HEADS = (Head, SelfAttention, MobiusHead, TransportHead)
_LAYERS = (Gated, MultiHead, ResidualStack, FixedPattern, Mixture)
_SOFTMAX = r"w = \mathrm{softmax}(z)"
_SCORE_RULES = {
    "real": r"w = \mathrm{softmax}(SCALE\mathrm{Re}\, z)",
    "modulus": r"w = \mathrm{softmax}(SCALE\vert z \vert)",
    "separate": r"w = \mathrm{softmax}(SCALE\mathrm{Re}\, z) "
    r"+ \mathrm{i}\, \mathrm{softmax}(SCALE\mathrm{Im}\, z)",
}


class Description(NamedTuple):
    """In the source's letters: a sentence, formulas, and the constants in them by name."""

    sentence: str
    formulas: list[str]
    constants: Mapping[str, Constant | None] = {}


class Anatomy:
    """``function`` is the outermost map of a manifold, and ``inner`` the maps that run before it."""

    def __init__(self, setting: Setting) -> None:
        outer, *self.inner = [x for x in _parts(setting.source.maps[0]) if not isinstance(x, _AsVector)]
        self.function: Any = outer.function if isinstance(outer, UserMap) else None
        owner = _owner_of_weights(self.function) if isinstance(setting.source, Weights) else None
        self.is_weights = owner is not None
        self.function = owner if self.is_weights else self.function
        # Only for these is it known what the fields mean.
        self.is_known = (
            _is_unaltered(self.function) and isinstance(setting.source, Weights) == self.is_weights
        )
        self.is_affine = all(isinstance(part, Slice) for part in self.inner)
        kind = type(self.function) if self.is_known else None
        self.head: Head | None = self.function if kind is Head else None
        has_gate = kind in (Head, SelfAttention, Gated) and not self.is_weights
        self.gate: Gate | None = self.function._gate if has_gate else None
        self._mixed = "y" if self.gate else r"\mu"

    def describe(self) -> Description | None:
        """None for a map of the user's own, which includes a subclass and an altered instance."""
        if not self.is_known:
            return None
        kinds = {
            Head: self._head,
            SelfAttention: self._self_attention,
            MobiusHead: self._mobius,
            TransportHead: self._transport,
        }
        sentence, formulas, constants = kinds.get(type(self.function), self._layer)()
        name, constants = r"\mathbf{q}" if self.head else r"\mathbf{e}", dict(constants)
        source = r"\mathbf{\hat e}" if getattr(self.function, "_norm", None) else name
        if gate := self.gate:
            sentence += " A sigmoid gate scales the result."
            bias = r" + \mathbf{b}" * (gate.bias is not None)
            formulas += [rf"s = \sigma(\mathbf{{W}} {source}{bias})", rf"\mu = {self._gate_factor()} \odot y"]
            constants |= {r"\mathbf{W}": gate.weights, r"\mathbf{b}": gate.bias, r"\kappa": gate.strength}
        entry, slice_constants = self._input(name)
        return Description(sentence, [f"{name} = {entry}", *formulas], constants | slice_constants)

    def _input(self, name: str) -> tuple[str, dict[str, Constant | None]]:
        if not self.is_affine:
            return f"{name}(x)", {}
        if len(self.inner) != 1:
            return (rf"{name}_0 + \mathbf{{B}}^{{\top}} x" if self.inner else "x"), {}
        origin, directions = self.inner[0].origin, self.inner[0].directions
        entry = f"{name}_0 + " * (origin is not None) + r"\mathbf{B}^{\top} " * (directions is not None) + "x"
        return entry, {f"{name}_0": origin, r"\mathbf{B}": directions}

    def _scale(self) -> str:
        return r"\mathsf{c} \, " * (self.function._scale.exact.item() != 1)

    def _scores(self) -> str:
        return self._scale() + r"\mathbf{K}" + r" \mathbf{G}" * (self.function._metric is not None)

    def _gate_factor(self) -> str:
        return "s" if self.gate and self.gate.strength.exact.item() == 1 else r"(1 - \kappa + \kappa \, s)"

    def _mixing(self, formula: str) -> list[str]:
        return [] if self.is_weights else [f"{self._mixed} = {formula}"]

    def _head(self) -> Description:
        head = self.function
        (count, size), outputs = head._keys.shape, head._values.shape[1]
        keys = _counted(count, "key" if head._mask.all() else "unmasked key")
        values = rf", and mixes the rows of $\mathbf{{V}}$, which are values in $\mathbb{{R}}^{{{outputs}}}$"
        return Description(
            rf"A head attends from a query $\mathbf{{q}} \in \mathbb{{R}}^{{{size}}}$ to {keys}, the rows of "
            rf"$\mathbf{{K}}${values * (not self.is_weights)}.",
            [rf"z = {self._scores()} \mathbf{{q}}", _SOFTMAX, *self._mixing(r"\mathbf{V}^{\top} w")],
            {
                r"\mathsf{c}": head._scale,
                r"\mathbf{K}": head._keys,
                r"\mathbf{G}": head._metric,
                r"\mathbf{V}": None if self.is_weights else head._values,
            },
        )

    def _self_attention(self) -> Description:
        layer = self.function
        x = r"\mathbf{e}" if layer._norm is None else r"\mathbf{\hat e}"
        others = _counted(0 if layer._context is None else len(layer._context), "fixed token")
        return Description(
            rf"A token $\mathbf{{e}} \in \mathbb{{R}}^{{{layer._size}}}$ attends to {others} "
            rf"$\mathbf{{e}}_j$, "
            r"the rows of $\mathbf{E}$"
            + ", and to itself as the last of them" * bool(layer._mask[-1])
            + "."
            + " A hat marks a token after the norm." * (layer._norm is not None),
            [
                rf"z_j = {self._scale()}{x}^{{\top}} {_projection('Q')} {_projection('K')}^{{\top}} {x}_j",
                _SOFTMAX,
                *self._mixing(rf"\mathbf{{W}}_{{\mathrm{{V}}}}^{{\top}} \sum_j w_j {x}_j"),
            ],
            {
                r"\mathsf{c}": layer._scale,
                r"\mathbf{E}": layer._context,
                _projection("Q"): layer._query,
                _projection("K"): layer._key,
                _projection("V"): None if self.is_weights else layer._value,
            },
        )

    def _mobius(self) -> Description:
        head = self.function
        keys = "fixed" if head._keys is not None else "multiples of the tokens, the moving one last"
        return Description(
            r"The token $\mathbf{e}$ holds the real and imaginary parts of "
            rf"$\mathbf{{r}} \in \mathbb{{C}}^{{{head.size}}}$, and a Möbius map of each entry makes the "
            rf"query. "
            rf"The complex keys and values, the rows of $\mathbf{{K}}$ and $\mathbf{{V}}$, are {keys}.",
            [
                r"\mathbf{q} = "
                r"\frac{\mathbf{a} \, \mathbf{r} + \mathbf{b}}{\mathbf{c} \, \mathbf{r} + \mathbf{d}}",
                r"z = \mathbf{K} \mathbf{q}",
                _SCORE_RULES[head.score].replace("SCALE", self._scale()),
                *self._mixing(r"(\mathrm{Re}, \mathrm{Im}) \, \mathbf{V}^{\top} w"),
            ],
            {r"\mathsf{c}": head._scale},
        )

    def _transport(self) -> Description:
        return Description(
            r"A token $\mathbf{e}$ attends to its context and, last, to itself. Each key $\mathbf{k}_j$ is "
            r"carried to it by the transport $\mathbf{P}_j$, and compared with the query in the token's "
            r"metric "
            r"$\mathbf{M}$. The factor $\mathsf{c}_j$ holds the scale and any metric gates.",
            [
                r"z_j = \mathsf{c}_j \, \mathbf{q}^{\top} \mathbf{M} \mathbf{P}_j \mathbf{k}_j",
                _SOFTMAX,
                *self._mixing(r"\sum_j w_j \mathbf{v}_j"),
            ],
        )

    def _layer(self) -> Description:
        layer = self.function
        if isinstance(layer, ResidualStack):
            depth = len(layer._layers)
            update = r"\mathbf{y}_l = \mathbf{y}_{l-1} + \mathbf{f}_l(\mathbf{y}_{l-1})"
            return Description(
                rf"The stream starts as $\mathbf{{e}}$, and passes through "
                rf"{_counted(depth, 'residual layer')} "
                r"$\mathbf{f}_l$.",
                [r"\mathbf{y}_0 = \mathbf{e}", update, rf"\mu = \mathbf{{y}}_{{{depth}}}"],
            )
        if isinstance(layer, MultiHead):
            projection = r"\mathbf{W}_{\mathrm{O}}^{\top} " * (layer._projection is not None)
            return Description(
                rf"The outputs of {_counted(len(layer._heads), 'head')} $\mathbf{{f}}_k$ stand side by side.",
                [rf"\mu = {projection}\left(\mathbf{{f}}_k(\mathbf{{e}})\right)_k"],
                {_projection("O"): layer._projection},
            )
        if isinstance(layer, FixedPattern):
            return Description(
                r"The weights $w_j$ are frozen. The token $\mathbf{e}$ moves, and is the last of the "
                r"$\mathbf{e}_j$.",
                [r"\mu = \mathbf{W}_{\mathrm{V}}^{\top} \sum_j w_j \mathbf{e}_j"],
                {_projection("V"): layer._value},
            )
        if isinstance(layer, Mixture):
            return Description(
                r"The input $\mathbf{e}$ gives the weights $w$ of fixed values, the rows of $\mathbf{V}$.",
                self._mixing(r"\mathbf{V}^{\top} w"),
                {r"\mathbf{V}": None if self.is_weights else layer._values},
            )
        return Description(
            r"A map $\mathbf{f}$ reads the input $\mathbf{e}$.", [r"y = \mathbf{f}(\mathbf{e})"]
        )

    def derivatives(self, order: int) -> list[str]:
        """A head's first or second derivatives in matrix notation."""
        if self.head is None or not self.is_affine:
            return []
        by, factor = "ab"[:order], self._gate_factor()
        strength = "" if factor == "s" else r"\kappa \, "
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
                r"w_{,ab} = w \odot \hat{z}_a \odot \hat{z}_b - \left(w^{\top} (\hat{z}_a \odot "
                r"\hat{z}_b)\right) w"
            ]
            cross = r"s_{,a} \odot y_{,b} + s_{,b} \odot y_{,a} + s_{,ab} \odot y"
            gated = [
                r"s_{,ab} = s_{,a} \odot (1 - 2 s) \odot \mathbf{W} \mathbf{q}_{,b}",
                rf"\mu_{{,ab}} = {factor} \odot y_{{,ab}} + "
                + (f"{strength}({cross})" if strength else cross),
            ]
        rules += [rf"{self._mixed}_{{,{by}}} = \mathbf{{V}}^{{\top}} w_{{,{by}}}"] * (not self.is_weights)
        return rules + gated * (self.gate is not None)


def _is_unaltered(function: Any) -> bool:
    """Whether it is of one of geomattn's own classes, with no method replaced on the instance."""
    kind = type(function)
    return kind in (*_HEADS, *_LAYERS) and not any(callable(getattr(kind, x, None)) for x in vars(function))


def _owner_of_weights(function: Any) -> Any:
    """The head whose attention weights this function gives, or None."""
    if type(function) is _AttendedWeights:
        return function._head
    owner = getattr(function, "__self__", None)
    is_weights = any(function == getattr(owner, name, None) for name in ("weights", "_attended_weights"))
    return owner if owner is not None and is_weights else None


def _parts(function: Any) -> list[Any]:
    """The maps in a composition, outermost first."""
    return (
        [*_parts(function.outer), *_parts(function.inner)]
        if isinstance(function, Composition)
        else [function]
    )


def _projection(letter: str) -> str:
    return rf"\mathbf{{W}}_{{\mathrm{{{letter}}}}}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)
