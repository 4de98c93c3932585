"""`general_manifold`: the geometry of a map whose arrays have symbolic sizes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from geomattn.errors import GeomattnError, MissingQuantityError, suggestion
from geomattn.geometry.general import flatness
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.geometry.general.quantities import Geometry, OutputGeometry, WeightGeometry
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.maps import is_function
from geomattn.geometry.verdict import Verdict
from geomattn.indexed import letters
from geomattn.indexed.atoms import Applied, Joined, Named, Part, inside, inverse, power
from geomattn.indexed.formula import Formula
from geomattn.indexed.normal_form import proves_zero
from geomattn.indexed.notation import Notation
from geomattn.indexed.reading import given, read, read_steps
from geomattn.indexed.terms import Delta, Scalar, Terms
from geomattn.indexed.unknowns import Unknowns, plain
from geomattn.indexed.weights import Cumulant, Weight
from geomattn.lazy import lazy, without_caches
from geomattn.program.constant import Constant
from geomattn.program.steps import ArraySymbol, Primitive, Program, Step
from geomattn.program.symbolic import read_size, read_weights, symbolic_array  # noqa: F401, for the examples
from geomattn.program.traced import Traced
from geomattn.program.tracing import call, trace, users_line

if TYPE_CHECKING:
    from geomattn.derive import Derivation

# Each quantity's letter, and its axes: "o" runs over outputs, and "x" over coordinates.
QUANTITIES = {
    "output": ("mu", "o"),
    "jacobian": ("J", "ox"),
    "second_derivative": ("H", "oxx"),
    "metric": ("g", "xx"),
    "inverse_metric": ("g_inv", "xx"),
    "christoffel_first_kind": ("Gamma", "xxx"),
    "christoffel": ("Gamma_up", "xxx"),
    "second_fundamental_form": ("II", "xxo"),
    "mean_curvature": ("H_mean", "o"),
    "riemann_lowered": ("R", "xxxx"),
    "riemann": ("R_up", "xxxx"),
    "ricci": ("Ric", "xx"),
    "scalar_curvature": ("R", ""),
}


def general_manifold(
    map: Any, size: object, *, of: Literal["outputs", "weights"] = "outputs", covariance: object = None
) -> GeneralManifold:
    r"""The Fisher-Rao geometry of a map, in index notation that holds for all sizes.

    Parameters
    ----------
    map
        A head, or any function of one vector, over arrays from ``symbolic_array``.
    size
        That of the vector, such as ``"d"``. Its entries are the coordinates.
    of
        ``"outputs"``, as in ``output_manifold``, or ``"weights"``, as in ``weight_manifold``.
    covariance
        For the outputs: one variance, a symbolic vector of them, or a symmetric symbolic matrix.

    Examples
    --------
    >>> import geomattn as ga
    >>> K, V = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m")
    >>> general_manifold(ga.Head(K, V, scale="beta"), "d").jacobian
    J[i, a] = beta*C[i, a]
    where
      z[j] = beta*sum_a(K[j, a]*q[a])
      a[j] = exp(z[j])/sum_k(exp(z[k]))
      Kbar[a] = sum_j(a[j]*K[j, a])
      y[i] = sum_j(a[j]*V[j, i])
      C[i, a] = sum_j(a[j]*(K[j, a] - Kbar[a])*(V[j, i] - y[i]))
    """
    if of not in ("outputs", "weights"):
        raise GeomattnError(f"of must be 'outputs' or 'weights', but got {of!r:.40}.")
    if of == "weights" and covariance is not None:
        raise GeomattnError("covariance belongs to the outputs, and weights have none. Leave it out.")
    if (count := read_size(size)) == 1:
        raise GeomattnError("with one coordinate the image is a curve, which is flat. Use output_manifold.")
    program = _traced(getattr(map, "weights", map) if of == "weights" else map, count)
    spread = None if covariance is None else _read_covariance(covariance, program.output.shape[0])
    unknowns = Unknowns().including(sizes=[count]) | Unknowns.of(program)
    unknowns = unknowns if spread is None else unknowns | Unknowns.of(spread)
    name = next(x for x in ("q", "x", "point", "_".join(unknowns.names)) if x not in unknowns.names)
    return GeneralManifold(
        GeneralSetting(program, ArraySymbol(name, (count,)), of == "weights", spread, unknowns)
    )


def _traced(function: Any, size: object) -> Program:
    if not is_function(function):
        raise GeomattnError(
            f"map must be a head or a function of one vector, but got {function!r:.60}. "
            "A list of formulas has a fixed size: give it to output_manifold."
        )

    def flattened(x: Traced) -> Traced:
        return call(function, x).reshape(-1)

    try:
        return trace(flattened, (size,), for_all_sizes=True)
    except GeomattnError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError) as error:
        raise GeomattnError(
            f"map failed on a vector of size {size} ({type(error).__name__}: {error}). "
            "It must take one vector. A symbolic size cannot count a loop or make an array: use whole "
            f"symbolic arrays, and numpy.ones_like.{users_line(error)}"
        ) from error


def _read_covariance(covariance: object, outputs: object) -> Program:
    array = read_weights(covariance, "covariance")
    if isinstance(array, Constant):
        if array.ndim == 0 and not array.exact.item().is_nonpositive:
            return Program(Step(Primitive.CONSTANT, (), (), array))
    elif isinstance(symbol := array.step.option, ArraySymbol) and array.shape == (outputs,) * (
        1 + symbol.is_symmetric
    ):
        return Program(array.step)
    raise GeomattnError(
        f'covariance must be one positive variance, symbolic_array("v", "{outputs}") or '
        f'symbolic_array("Sigma", "{outputs} {outputs}", symmetric=True), but got {covariance!r:.60}.'
    )


class GeneralManifold:
    """The formulas of a map for all sizes, each a `Formula`. ``general_manifold`` makes these.

    >>> import geomattn as ga
    >>> ga.general_manifold(ga.Head(ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m")), "d")
    <GeneralManifold of the outputs, in d coordinates; open: K, V, d, N, m>
    """

    def __init__(self, setting: GeneralSetting) -> None:
        self._setting = setting
        geometry = self._geometry  # a map without a formula is refused at once
        if setting.of_weights and not proves_zero(geometry.output.summed({0: geometry.outputs}) - 1, ()):
            raise GeomattnError(
                "weights must sum to 1 at all sizes, and that could not be proved. Normalise them."
            )

    @lazy
    def _steps(self) -> list[Terms]:
        return read_steps(self._setting.program, given(self._setting.point), self._setting.unknowns.numbers)

    @lazy
    def _geometry(self) -> Geometry:
        setting = self._setting
        point, outputs, values = (
            given(setting.point),
            plain(*setting.program.output.shape),
            setting.unknowns.numbers,
        )
        output = self._steps[-1]
        if setting.of_weights:
            return WeightGeometry(output, outputs, point)
        spread = Terms.number(1) if setting.covariance is None else read(setting.covariance, None, values)
        diagonal = Delta(outputs).whole if outputs != 1 else 1
        precision = inverse(spread, outputs) if len(spread.free) == 2 else power(spread, -1) * diagonal
        return OutputGeometry(output, outputs, point, precision)

    @lazy
    def _notation(self) -> Notation:
        geometry, unknowns = self._geometry, self._setting.unknowns
        used = inside([geometry.output])
        found = [atom for step in self._steps for atom in sorted(inside([step]) & used)]
        keys = [(atom.sizes[0], letters.KEYS) for atom in found if isinstance(atom, Weight)][:1]
        alphabets = [(geometry.size, letters.COORDINATES), *keys, (geometry.outputs, letters.OUTPUTS)]
        names = letters.Letters([*unknowns.names, geometry.point.name], alphabets)
        numbers = [atom.value for atom in found if isinstance(atom, Scalar)]
        numbers += [run.offset for atom in found if isinstance(atom, Joined) for run in atom.windows]
        numbers += [run.offset for atom in found if isinstance(atom, Part) for run in atom.windows.values()]
        names.scalars = {symbol.name for number in numbers for symbol in number.free_symbols}
        names.values = geometry.output.atoms
        names.logits = {x for atom in found if isinstance(atom, Weight) for x in atom.logits.atoms}
        for role, _ in QUANTITIES.values():
            names.of_role(role)
        for atom in found:  # in the map's own order
            if isinstance(atom, Weight | Cumulant | Applied | Named | Joined):
                names.of(atom)
        notation = Notation(unknowns, names, geometry.point)
        for name, (role, axes) in QUANTITIES.items():
            notation.quantities[names.of_role(role).text, len(axes)] = functools.partial(self.formula, name)
        return notation

    @lazy
    def _formulas(self) -> dict[str, Formula]:
        return {}

    def formula(self, name: str) -> Formula:
        """The quantity of this name, which is also an attribute.

        >>> import geomattn as ga
        >>> ga.general_manifold(lambda q: ga.symbolic_array("A", "m d") @ q, "d").formula("metric")
        g[a, b] = sum_i(A[i, a]*A[i, b])
        """
        if not isinstance(name, str) or name not in QUANTITIES:
            raise GeomattnError(
                f"there is no formula for all sizes of {name!r:.40}. {suggestion(name, QUANTITIES)}"
            )
        geometry = self._geometry
        if name != "output" and not hasattr(type(geometry), name):
            raise MissingQuantityError(f"{name} belongs to a map into a flat space. Leave out of='weights'.")
        # The map and its derivatives come first, so that letters do not depend on what was asked for before.
        order = list(QUANTITIES)
        for each in (*order[: min(order.index(name), 3)], name):
            if each not in self._formulas:
                role, axes = QUANTITIES[each]
                sizes = tuple(geometry.outputs if axis == "o" else geometry.size for axis in axes)
                self._formulas[each] = self._notation.formula(role, getattr(geometry, each), sizes)
        return self._formulas[name]

    @property
    def output(self) -> Formula:
        r"""The map $\mu_i$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").output  # doctest: +ELLIPSIS
        mu[i] = u[i]**2
        where...
        """
        return self.formula("output")

    @property
    def jacobian(self) -> Formula:
        r"""$J_{ia} = \partial_a \mu_i$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").jacobian  # doctest: +ELLIPSIS
        J[i, a] = 2*W[i, a]*u[i]
        where...
        """
        return self.formula("jacobian")

    @property
    def second_derivative(self) -> Formula:
        r"""$H_{iab} = \partial_a \partial_b \mu_i$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").second_derivative
        H[i, a, b] = 2*W[i, a]*W[i, b]
        """
        return self.formula("second_derivative")

    @property
    def metric(self) -> Formula:
        r"""The Fisher-Rao metric $g_{ab}$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").metric  # doctest: +ELLIPSIS
        g[a, b] = sum_i(J[i, a]*J[i, b])
        where...
        """
        return self.formula("metric")

    @property
    def inverse_metric(self) -> Formula:
        r"""$g^{ab}$: explicit if $g$ is a diagonal plus a matrix of rank one, and otherwise a name.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").inverse_metric  # doctest: +ELLIPSIS
        g_inv[a, b] = inverse(g)[a, b]
        where...
        """
        return self.formula("inverse_metric")

    @property
    def christoffel_first_kind(self) -> Formula:
        r"""$\Gamma_{abc} = \frac12 (\partial_b g_{ac} + \partial_c g_{ab} - \partial_a g_{bc})$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").christoffel_first_kind  # doctest: +ELLIPSIS
        Gamma[a, b, c] = 2*sum_i(J[i, a]*W[i, b]*W[i, c])
        where...
        """
        return self.formula("christoffel_first_kind")

    @property
    def christoffel(self) -> Formula:
        r"""$\Gamma^a{}_{bc} = g^{ae} \Gamma_{ebc}$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").christoffel  # doctest: +ELLIPSIS
        Gamma_up[a, b, c] = sum_d(g_inv[a, d]*Gamma[d, b, c])
        where...
        """
        return self.formula("christoffel")

    @property
    def second_fundamental_form(self) -> Formula:
        r"""$\mathrm{II}_{abi} = H_{iab} - \Gamma^c{}_{ab} J_{ic}$, for the outputs.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").second_fundamental_form  # doctest: +ELLIPSIS
        II[a, b, i] = 2*W[i, a]*W[i, b] - sum_c(Gamma_up[c, a, b]*J[i, c])
        where...
        """
        return self.formula("second_fundamental_form")

    @property
    def mean_curvature(self) -> Formula:
        r"""The vector $g^{ab} \mathrm{II}_{abi}$ over the dimension, for the outputs.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").mean_curvature  # doctest: +ELLIPSIS
        H_mean[i] = sum_ab(g_inv[a, b]*II[a, b, i])/d
        where...
        """
        return self.formula("mean_curvature")

    @property
    def riemann_lowered(self) -> Formula:
        r"""$R_{abcd}$: by the Gauss equation for the outputs, and from the metric for the weights.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").riemann_lowered  # doctest: +ELLIPSIS
        R[a, b, c, d] = sum_i(II[a, c, i]*II[b, d, i] - II[a, d, i]*II[b, c, i])
        where...
        """
        return self.formula("riemann_lowered")

    @property
    def riemann(self) -> Formula:
        r"""$R^a{}_{bcd} = g^{ae} R_{ebcd}$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").riemann  # doctest: +ELLIPSIS
        R_up[a, b, c, d] = sum_ei(g_inv[a, e]*(II[b, d, i]*II[c, e, i] - II[b, c, i]*II[d, e, i]))
        where...
        """
        return self.formula("riemann")

    @property
    def ricci(self) -> Formula:
        r"""$\mathrm{Ric}_{bd} = R^a{}_{bad}$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").ricci  # doctest: +ELLIPSIS
        Ric[a, b] = sum_cdi(g_inv[c, d]*(II[a, b, i]*II[c, d, i] - II[a, c, i]*II[b, d, i]))
        where...
        """
        return self.formula("ricci")

    @property
    def scalar_curvature(self) -> Formula:
        r"""$R = g^{bd} \mathrm{Ric}_{bd}$.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").scalar_curvature  # doctest: +ELLIPSIS
        R = sum_abcdi(g_inv[a, d]*g_inv[b, c]*(II[a, d, i]*II[b, c, i] - II[a, c, i]*II[b, d, i]))
        where...
        """
        return self.formula("scalar_curvature")

    def subs(
        self, parameters: Mapping[Any, object], *, coordinates: object = None
    ) -> GeneralManifold | Manifold:
        """With values for some arrays, scalars or sizes. Once every size is known, it is a `Manifold`.

        Its ``coordinates`` are q0, q1, … by default. An array without a value gets a symbol for each entry.

        >>> import geomattn as ga
        >>> G = ga.general_manifold(lambda q: ga.symbolic_array("A", "m d") @ q, "d")
        >>> G.subs({"m": 1}), G.subs({"m": 1, "d": 2}).output.tolist()
        (<GeneralManifold of the outputs, in d coordinates; open: A, d>, [A_0_0*q0 + A_0_1*q1])
        """
        setting = replace(self._setting, unknowns=self._setting.unknowns.given(parameters))
        if coordinates is not None or {*setting.unknowns.sizes}.isdisjoint(setting.unknowns.open):
            return setting.instance(coordinates)
        return GeneralManifold(setting)

    def lambdify(
        self, quantity: str, *, parameters: Mapping[Any, object] | None = None, **options: Any
    ) -> Callable[[Any], Any]:
        """A quantity as a function of points of shape ``(..., d)``, with the accuracy of a `Manifold`'s.

        ``parameters`` needs each array and scalar, and any size that the arrays do not fix. Other options
        are those of ``Manifold.lambdify``. What a `Manifold` lacks is evaluated from its formula, in floats.

        >>> import geomattn as ga
        >>> G = ga.general_manifold(ga.ops.softmax, "d")
        >>> G.lambdify("jacobian", parameters={"d": 2})([0, 0])
        array([[ 0.25, -0.25],
               [-0.25,  0.25]])
        """
        unknowns = self._setting.unknowns
        if quantity in ("second_derivative", *(("output", "jacobian") if self._setting.of_weights else ())):
            if options:
                raise GeomattnError(
                    f"{quantity} is evaluated in plain floats here. Leave out {', '.join(options)}."
                )
            return self.formula(quantity).lambdify(parameters=parameters)
        # Scalars are left to the manifold, which can broadcast over them.
        items = parameters.items() if isinstance(parameters, Mapping) else ()
        scalars = {name: value for key, value in items if (name := unknowns.name_of(key)) in unknowns.scalars}
        others = {key: value for key, value in items if unknowns.name_of(key) not in scalars}
        known = unknowns.given(others if items else parameters)
        known.require(name for name in known.names if name not in scalars)
        return (
            replace(self._setting, unknowns=known)
            .instance()
            .lambdify(quantity, parameters=scalars, **options)
        )

    def flatness(self, parameters: Mapping[Any, object] | None = None) -> Verdict:
        """Flat is a proof for all sizes. Curved is a proof at the sizes and values in its ``parameters``.

        >>> import geomattn as ga
        >>> V = ga.symbolic_array("V", "d+1 m")
        >>> ga.general_manifold(ga.Head(ga.symbolic_array("K", "d+1 d"), V), "d").flatness().status
        'flat'
        """
        manifold = self if parameters is None else self.subs(parameters)
        if isinstance(manifold, Manifold):
            return manifold.flatness()
        return flatness.decide(manifold._setting, manifold._geometry)

    def _repr_latex_(self) -> str:
        return self.output._repr_latex_()

    def derivation(
        self,
        *,
        title: str | None = None,
        sections: str | Sequence[str] | None = None,
        letters: str | Sequence[str] | None = None,
    ) -> Derivation:
        """An appendix for all sizes: a proposition, the steps to the curvature, the verdict and a check.

        The options are those of ``Manifold.derivation``. A formula that fails the check is an error.

        >>> W = symbolic_array("W", "m d")
        >>> general_manifold(lambda q: (W @ q) ** 2, "d").derivation().sections[:4]
        ('result', 'map', 'jacobian', 'second-derivatives')
        """
        from geomattn.derive.general.appendix import derive_general

        return derive_general(self, self._setting, title=title, sections=sections, letters=letters)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)

    def __repr__(self) -> str:
        setting = self._setting
        subject, size = (
            "weights" if setting.of_weights else "outputs",
            setting.unknowns.value(setting.point.shape[0]),
        )
        names = ", ".join(setting.unknowns.open)
        return f"<GeneralManifold of the {subject}, in {size} coordinates; open: {names}>"
