"""Sums, products, index gymnastics, changes of chart, display, pickling and bad input."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import geomattn as ga
from geomattn import ops
from geomattn.derive import Derivation, Equation, Step, recheck
from geomattn.geometry import symmetry
from tests import cases
from tests.geometry.tensors import spaces
from tests.geometry.tensors.spaces import a, p, r, same, t, u, v, x, y, z

METRIC = np.array([[2, 1, 0], [1, 1, 0], [0, 0, -1]])
INVERSE = np.array([[1, -1, 0], [-1, 2, 0], [0, 0, -1]])


def numbers(tensor):
    return np.array(tensor, dtype=float)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**6))
def test_chains_of_operations_agree_with_numpy_whatever_symmetry_they_carry(seed):
    draw, manifold = np.random.default_rng(seed), ga.Manifold(METRIC, "x y z")
    array = draw.integers(-3, 4, (3,) * 4)
    tensor = manifold.tensor(array, "llll")
    for step in draw.integers(0, 6, 5):
        rank, kinds = array.ndim, tensor.indices
        i, j = map(int, draw.permutation(rank)[:2])
        if step < 2 and kinds[i] == kinds[j]:
            tensor = tensor.antisymmetrised(i, j) if step else tensor.symmetrised(i, j)
            array = (array + (-1) ** step * array.swapaxes(i, j)) / 2
        elif step == 2:
            order = list(map(int, draw.permutation(rank)))
            tensor, array = tensor.transposed(*order), array.transpose(order)
        elif step == 3:
            axes = [axis for axis in (i, j) if kinds[axis] == kinds[i]]
            tensor = tensor.raised(*axes) if kinds[i] == "l" else tensor.lowered(*axes)
            for axis in axes:
                matrix = INVERSE if kinds[i] == "l" else METRIC
                array = np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis)
        elif step == 4:
            between = np.eye(3) if kinds[i] != kinds[j] else METRIC if kinds[i] == "u" else INVERSE
            tensor = tensor.contract(i, j) * manifold.metric
            array = np.multiply.outer(np.tensordot(array, between, ((i, j), (0, 1))), METRIC)
        else:
            other = draw.integers(-3, 4, array.shape)
            tensor, array = 3 * tensor - manifold.tensor(other, kinds) / 4, 3 * array - other / 4
    assert np.array_equal(numbers(tensor), array)


def _last_two_antisymmetric(index):
    *rest, c, d = index
    return (c < d) - (c > d), (*rest, min(c, d), max(c, d))


def _like_riemann(index):
    (left_sign, left), (right_sign, right) = map(_last_two_antisymmetric, (index[:2], index[2:]))
    return left_sign * right_sign, (*min(left, right), *max(left, right))


@pytest.mark.parametrize(
    ("given", "function", "rank"),
    [
        (symmetry.symmetric(0, 1, 2), lambda index: (1, tuple(sorted(index))), 3),
        (symmetry.symmetric(0, 1), lambda index: (1, (*sorted(index[:2]), index[2])), 3),
        (symmetry.symmetric(0, 1), lambda index: (1, index), 1),
        (symmetry.antisymmetric(2, 3), _last_two_antisymmetric, 4),
        (symmetry.riemann_symmetry, _like_riemann, 4),
    ],
)
def test_swaps_give_the_same_symmetry_as_its_function(given, function, rank):
    for swaps in (given, symmetry.Swaps.of(function, rank)):
        for index in itertools.product((0, 2, 5, 6), repeat=rank):
            assert swaps(index) == function(index) or swaps(index)[0] == function(index)[0] == 0


def test_multiples_are_exact_and_stay_tensors():
    metric = spaces.sphere().metric
    for factor in (np.float64(0.1), sp.Rational(1, 10), "1/10"):
        assert (factor * metric)[0, 0] == (metric * factor)[0, 0] == sp.Rational(1, 10)
    assert (a * metric / sp.sin(t))[1, 1] == a * sp.sin(t)
    assert (metric * 10**40 / (10**40 + 1)).lambdify()([1, 0])[0, 0] == 1
    doubled = metric
    for _ in range(100):
        doubled = doubled + doubled
    assert doubled[0, 0] == 2**100
    assert sum([metric] * 200)[0, 0] == 200 and (-metric)[0, 0] == -1


def test_contractions_of_riemann():
    manifold = spaces.lumpy()
    assert manifold.riemann.contract(0, 2) == manifold.ricci
    assert manifold.riemann.lowered() == manifold.riemann_lowered
    assert manifold.ricci.contract() == manifold.scalar_curvature
    assert manifold.metric.raised() == manifold.inverse_metric and manifold.metric.contract() == 3
    here = manifold.at([1, 2, 0])
    assert here.ricci.contract() == here.scalar_curvature == manifold.ricci.at([1, 2, 0]).contract()


def test_a_change_of_chart_moves_upper_and_lower_indices():
    polar = ["r*cos(t)", "r*sin(t)"]
    mixed = spaces.plane().tensor([[x, 1], [y**2, x * y]], "ul")
    jacobian = sp.Matrix([r * sp.cos(t), r * sp.sin(t)]).jacobian([r, t])
    known = jacobian.inv() * sp.Matrix(mixed).subs({x: r * sp.cos(t), y: r * sp.sin(t)}) * jacobian
    moved = mixed.pullback(polar, "r t")
    assert same(moved.tolist(), known.tolist())
    assert moved.lambdify()([[2, 0.5]] * 20)[0] == pytest.approx(numbers(known.subs({r: 2, t: 0.5})))
    assert moved.manifold.metric == sp.diag(1, r**2)


def test_derivatives_and_curvature_commute_with_a_change_of_chart():
    old, chart = spaces.lumpy(), [u + v**2, v + p * u, p]
    new = old.pullback(chart, [u, v, p])
    ricci = old.ricci.raised(0).pullback(chart, new)
    assert ricci.manifold is new and (ricci - new.ricci.raised(0)).vanishes()
    vector = old.tensor([y, x * z, 1], "u")
    first, second = old.hessian(vector).pullback(chart, new), new.hessian(vector.pullback(chart, new))
    point = [0.3, 0.2, 0.1]
    assert first.lambdify()(point) == pytest.approx(second.lambdify()(point), rel=1e-9)
    assert numbers(first.at(point)) == pytest.approx(second.lambdify()(point), rel=1e-9)


def test_a_form_pulls_back_to_a_surface_and_a_vector_does_not():
    space = ga.Manifold(sp.eye(3), "x y z")
    area = space.tensor([[0, z, -y], [-z, 0, x], [y, -x, 0]], "ll")
    onto = ["sin(t)*cos(p)", "sin(t)*sin(p)", "cos(t)"]
    assert area.pullback(onto, "t p")[0, 1] == sp.sin(t)
    assert space.metric.pullback(onto, "t p") == spaces.sphere().metric
    with pytest.raises(ga.GeomattnError, match="only along a change of chart"):
        area.raised(0).pullback(onto, "t p")


def test_parameters_of_fields_and_of_the_metric():
    cone = ga.Manifold([[1, 0], [0, "a^2*r^2"]], "r t")
    gradient = cone.gradient("b*t")
    assert gradient.lambdify(parameters={"a": 2, "b": 12})([1, 0]).tolist() == [0, 3]
    assert cone.subs({"a": 2}).gradient("a*t")[1] == 1 / (2 * r**2)
    with pytest.raises(ga.GeomattnError, match="parameter b has no value"):
        gradient.lambdify(parameters={"a": 2})
    assert gradient.subs({"b": 1}).lowered().tolist() == [0, 1]
    with pytest.raises(ga.GeomattnError, match="needs a metric"):
        gradient.subs({"a": 1}).lowered()
    assert (cone.subs({"a": 2}).metric - cone.metric)[1, 1] == -(r**2) * (a - 2) * (a + 2)


def test_a_tensor_of_two_manifolds_has_no_metric_until_it_is_given_one():
    flat, round_ = ga.Manifold(sp.eye(2), "t p"), spaces.sphere()
    difference = round_.metric - flat.metric
    with pytest.raises(ga.GeomattnError, match=r"M\.tensor"):
        difference.contract()
    assert flat.tensor(difference).contract() == -(sp.cos(t) ** 2)
    assert flat.covariant_derivative(round_.metric)[1, 1, 0] == 2 * sp.sin(t) * sp.cos(t)
    assert difference.lambdify()([0, 0])[1, 1] == -1


def test_tensors_pickle_with_their_metric():
    sphere = spaces.sphere()
    for tensor in (sphere.ricci, sphere.hessian("cos(t)").named("h"), sphere.at([1, 0]).metric):
        loaded = pickle.loads(pickle.dumps(tensor))
        assert (loaded, repr(loaded), loaded.raised(0)) == (tensor, repr(tensor), tensor.raised(0))
        assert copy.deepcopy(tensor) == tensor
    pulled = spaces.plane().tensor([x, y], "u").pullback(["r*cos(t)", "r*sin(t)"], "r t")
    assert pickle.loads(pickle.dumps(pulled)).tolist() == [r, 0]
    assert pickle.loads(pickle.dumps(pulled.lambdify()))([2, 1]).tolist() == [2, 0]
    assert pickle.loads(pickle.dumps(sphere.metric.subs({"t": 1})))[1, 1] == sp.sin(1) ** 2


def test_a_tensor_pickles_as_components_if_its_map_cannot():
    saddle = ga.output_manifold(lambda q: ops.stack([q[0], q[1], q[0] * q[1]]), "u v")
    assert pickle.loads(pickle.dumps(saddle.gradient("u"))) == saddle.gradient("u")


def test_display():
    sphere = spaces.sphere()
    assert repr(sphere.hessian("cos(t)")) == "Hess[t, t] = -cos(t)\nHess[p, p] = -sin(t)**2*cos(t)"
    assert repr(sphere.laplacian("cos(t)", lazy=True)) == "Delta = -2*cos(t)"
    assert r"{X_{1}}^{p} &= 1" in sphere.tensor([0, 1], "u", name="X_1")._repr_latex_()
    assert r"\omega_{t}" in sp.latex(sphere.contract(r"\omega_a = ∂_a f", f="t"))
    limited = ga.output_manifold(ga.Head(cases.K3, cases.V3, gate=cases.W3), "u v", work_limit=1000)
    assert repr(limited.hessian("u")).startswith("Hess_uu = -Gamma__u_uu")  # in named pieces
    wide = ga.output_manifold(lambda q: ops.softmax(q) * q, [f"x{k}" for k in range(9)], work_limit=1000)
    assert "work limit" in repr(wide.hessian("x0"))


def test_a_long_number_displays_its_digits():
    M = ga.output_manifold(ga.Head(cases.K3, cases.V3, gate=cases.W3, scale=1), "u v")
    tensor = M.at(["1/3", "1/7"]).riemann
    name, digits = repr(tensor).splitlines()[1].split(" ≈ ")
    assert name == "R[u, v, u, v]" and rf"&\approx {digits}" in tensor._repr_latex_()
    assert float(digits) == pytest.approx(M.lambdify("riemann")([1 / 3, 1 / 7])[0, 1, 0, 1], rel=1e-9)


def test_a_derivation_of_tensors_is_rechecked_against_their_numbers(tmp_path):
    sphere = spaces.sphere()
    equations = [*sphere.hessian("cos(t)*sin(p)").equations(), *sphere.einstein.equations()]
    wrong = Equation(equations[0].left, 2 * equations[0].right, quantity=equations[0].quantity)
    derivation = Derivation("A Hessian", [Step("On the sphere:", equations=[*equations, wrong])])
    assert [reading.holds for reading in recheck(derivation)] == [True] * 4 + [False]
    derivation.save(tmp_path / "hessian.tex")
    assert r"\mathrm{Hess}_{t\,p}" in (tmp_path / "hessian.tex").read_text()


def deep(manifold):
    tensor = manifold.metric
    for _ in range(100):
        tensor = tensor.transposed()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda M: M.tensor([1, 2]), "does not fit a scalar"),
        (lambda M: M.tensor([1, 2, 3], "u"), r"shape \(3,\)"),
        (lambda M: M.tensor([1, 2], "up"), "does not fit"),
        (lambda M: M.tensor([1, 2], "^"), "'u' or 'l'"),
        (lambda M: M.tensor([1, "2 +"], "u"), "components"),
        (lambda M: M.tensor([sp.Symbol("t", real=True), 0], "u"), "look alike"),
        (lambda M: M.tensor(M.metric, "uu"), "raised or lowered"),
        (lambda M: M.tensor([1, 0], "u", name=r"\input{x}"), "not a name"),
        (lambda M: M.metric + M.inverse_metric, "until they agree"),
        (lambda M: M.metric + 1, "M.tensor"),
        (lambda M: M.metric * [1, 2], "factor"),
        (lambda M: M.metric.subs(3), "mapping"),
        (lambda M: M.tensor("1/(sin(t)^2 + cos(t)^2 - 1)")[()], "zero"),
        (lambda M: M.metric / 0, "by zero"),
        (lambda M: M.metric + spaces.plane().metric, "pullback"),
        (lambda M: M.metric + M.at([1, 0]).metric, "same point"),
        (lambda M: M.at([2, 0]).metric + M.at([1, 0]).metric, "same point"),
        (lambda M: M.covariant_derivative(M.at([1, 0]).metric), "one point"),
        (lambda M: ga.contract("∇_c g_{ab}", g=M.at([1, 0]).metric), "one point"),
        (lambda M: M.at([1, 0]).metric.lambdify(), "one point"),
        (lambda M: M.metric.lowered(0), "lower already"),
        (lambda M: M.metric.contract(0, 0), "twice"),
        (lambda M: M.metric.contract(0, 2), "no axis 2"),
        (lambda M: M.metric.raised("t"), "whole numbers"),
        (lambda M: M.riemann.transposed(0, 1), "each of the 4"),
        (lambda M: M.riemann.symmetrised(0, 1), "not of one kind"),
        (lambda M: (M.riemann_lowered * M.riemann_lowered).symmetrised(), "limit of 6"),
        (lambda M: M.riemann * M.riemann * M.riemann * M.riemann, "12 indices"),
        (lambda M: M.contract("∂_a ∂_b ∂_c ∂_d ∂_e ∂_f ∂_h R"), "6 derivatives"),
        (deep, "60 nested steps"),
        (lambda M: M.covariant_derivative(M.christoffel), "do not transform"),
        (lambda M: M.christoffel.pullback(["u", "v"], "u v"), "do not transform"),
        (lambda M: M.inverse_metric.pullback(["u + v", "u + v"], "u v")[0, 0], "singular"),
        (lambda M: M.lie_derivative(M.metric, M.tensor([1, 0], "l")), "raised"),
        (lambda M: M.divergence(M.tensor("t")), "no axis"),
        (lambda M: M.weyl, "three dimensions"),
        (lambda M: M.lambdify("schouten"), "three dimensions"),
        (lambda M: M.quantity("rici"), "ricci"),
        (lambda M: M.principal_curvatures(), "output_manifold"),
        (lambda M: M.hessian("t").lambdify()([4, 0]), "outside the domain"),
        (lambda M: len(M.tensor("t")), "no length"),
        (lambda M: ga.Manifold([[1, 1], [1, 1]], "x y").gradient("x")[0], "degenerate"),
        (lambda M: cases.gated3().jacobian.lowered(0), "outputs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(misuse, message):
    with pytest.raises(ga.GeomattnError, match=message):
        misuse(spaces.sphere())


def test_a_tensor_without_a_manifold_gains_no_metric_at_a_point():
    polar, stretched = ga.Manifold([[1, 0], [0, "x^2"]], "x y"), ga.Manifold([[4, 0], [0, 1]], "x y")
    total = (polar.metric + stretched.metric).at([3, 0])
    assert total.tolist() == [[5, 0], [0, 10]] and total.manifold is None
    with pytest.raises(ga.GeomattnError, match="no manifold"):
        total.raised()
    assert polar.metric.at([3, 0]).manifold.point == (3, 0)


def test_evaluating_a_tensor_builds_no_manifold(monkeypatch):
    polar = ga.Manifold([[1, 0], [0, "x^2"]], "x y")
    gradient, unattached = polar.gradient("a*y"), polar.metric.subs({"x": "2*y"})
    monkeypatch.delattr(ga.Manifold, "__init__")
    assert gradient.tolist() == [0, a / x**2] and not gradient.vanishes()
    assert gradient.at([2, 0], {"a": 3}).tolist() == [0, sp.Rational(3, 4)]
    assert gradient.lambdify(parameters={"a": 3})([2, 0]).tolist() == [0, 0.75]
    assert (2 * unattached).lambdify()([0, 3]).tolist() == [[2, 0], [0, 72]]
