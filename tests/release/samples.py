"""One object of each class that a program can hold, reached as a program would reach it.

An exported class is under its import path. Any other is under a plain name, and is free to move or be
renamed: a program only ever sees what the call returns.
"""

import sympy

import geomattn as ga
from geomattn import bilinear, derive, families, moments, theorems
from geomattn.attention import mobius, transport
from geomattn.numeric.constant import Constant
from tests.release.stored import RELEASES

EYE = [[1, 0], [0, 1]]


def _saddle():
    return ga.output_manifold(["u", "v", "u*v"], "u v")


def _polar():
    return ga.Manifold([[1, 0], [0, "r^2"]], "r t")


def _by_quadrature():
    line = {"x": ("-inf", "inf")}
    return ga.fisher_rao("-(x - m)^2/2 - log(2*pi)/2", "m", support=line, method="quadrature")


def _argument_of_a_map():
    seen = []
    ga.output_manifold(lambda x: seen.append(x) or x, "u v").lambdify("metric")([0, 0])
    return seen[-1]


def _computed_number():
    return ga.output_manifold(["u", "v", "exp(u*v)"], "u v", work_limit=1).at([1, 2]).gaussian_curvature


def _step():
    return derive.Step("A step.", equations=[derive.Equation(sympy.pi, sympy.pi)])


def _component():
    equations = (equation for step in _polar().derivation().steps for equation in step.equations)
    return next(equation.quantity for equation in equations if getattr(equation, "quantity", None))


def _function_geometry():
    return ga.models.function_geometry(lambda x: x * x, [1.0, 2.0])


def _scan():
    return ga.models.load_scan(RELEASES[0] / "scans" / "scan.npz")


SAMPLES = {
    "geomattn:FixedPattern": lambda: ga.FixedPattern([0.5, 0.5], EYE, context=[[2, 0]]),
    "geomattn:Gated": lambda: ga.Gated(ga.Head(EYE, EYE), EYE),
    "geomattn:Geodesic": lambda: ga.Manifold(EYE, "x y").geodesic([0, 0], to=[3, 4]),
    "geomattn:Head": lambda: ga.Head(EYE, EYE),
    "geomattn:LayerNorm": lambda: ga.LayerNorm(),
    "geomattn:Manifold": _saddle,
    "geomattn:Mixture": lambda: ga.Mixture(EYE),
    "geomattn:MobiusHead": lambda: ga.MobiusHead(2, "i", 1, 3, context=[[1], ["i"]]),
    "geomattn:MultiHead": lambda: ga.MultiHead([ga.Head(EYE, EYE)]),
    "geomattn:RMSNorm": lambda: ga.RMSNorm(),
    "geomattn:ResidualStack": lambda: ga.ResidualStack([ga.ops.relu]),
    "geomattn:SelfAttention": lambda: ga.SelfAttention(EYE, EYE, EYE, context=[[2, 0]]),
    "geomattn:Tensor": lambda: _polar().metric,
    "geomattn:TransportHead": lambda: ga.TransportHead(EYE, EYE, EYE, EYE, transport="rope"),
    "geomattn:Verdict": lambda: _saddle().flatness(),
    "geomattn.attention.mobius:Circle": lambda: mobius.Circle(0, 1),
    "geomattn.attention.mobius:Cost": lambda: mobius.attention_cost(10, 4)["standard"],
    "geomattn.attention.mobius:Line": lambda: mobius.Line(0, 1),
    "geomattn.attention.mobius:MobiusHead": lambda: mobius.MobiusHead(1, 0, 0, 1, keys=[[1]], values=[[1]]),
    "geomattn.attention.mobius:MobiusMap": lambda: mobius.MobiusMap(2, "i", 1, 3),
    "geomattn.attention.transport:PaTESO": lambda: transport.PaTESO(4),
    "geomattn.attention.transport:TransportHead": lambda: transport.TransportHead(EYE, EYE, EYE, EYE),
    "geomattn.bilinear:MercerReport": lambda: bilinear.mercer_check(EYE),
    "geomattn.bilinear:ValidityReport": lambda: bilinear.validity_report(EYE),
    "geomattn.bilinear:WorkedScore": lambda: bilinear.worked_example(),
    "geomattn.derive:Definition": lambda: derive.Definition(derive.Label("K"), 1),
    "geomattn.derive:Derivation": lambda: derive.Derivation("A title", [_step()]),
    "geomattn.derive:Equation": lambda: _step().equations[0],
    "geomattn.derive:Label": lambda: derive.Label("K"),
    "geomattn.derive:Reading": lambda: derive.recheck(derive.Derivation("", [_step()]))[0],
    "geomattn.derive:Step": _step,
    "geomattn.derive:Table": lambda: derive.Table(["depth"], [[1]]),
    "geomattn.families:AlphaConnection": lambda: families.normal().alpha_connection(1),
    "geomattn.families:Estimate": lambda: families.normal().estimate("metric", [0, 1]),
    "geomattn.families:Family": lambda: families.normal(),
    "geomattn.models:FunctionGeometry": _function_geometry,
    "geomattn.models:Scan": _scan,
    "geomattn.moments:CPDecomposition": lambda: moments.cp_decomposition([[3, 0], [0, 0]], 1),
    "geomattn.moments:IndependenceReport": lambda: moments.independence(EYE),
    "geomattn.moments:KindReport": lambda: moments.matrix_kinds(EYE)["covariance"],
    "geomattn.moments:PrincipalAxes": lambda: moments.principal_axes(EYE),
    "geomattn.moments:RankOneReport": lambda: moments.rank_one_test(EYE),
    "geomattn.numeric.constant:Constant": lambda: Constant(EYE, "keys"),
    "geomattn.theorems:Check": lambda: theorems.get("sphere").verify().checks[0],
    "geomattn.theorems:Proof": lambda: theorems.Proof(seed=0),
    "geomattn.theorems:Result": lambda: theorems.get("sphere").verify(),
    "geomattn.theorems:Theorem": lambda: theorems.get("sphere"),
    "ArgumentOfAMap": _argument_of_a_map,
    "Component": _component,
    "ComputedNumber": _computed_number,
    "EstimatedFamily": _by_quadrature,
    "EstimatedFamilyLambdified": lambda: _by_quadrature().lambdify("metric"),
    "EstimatedPoint": lambda: _by_quadrature().at([0]),
    "GeodesicEquations": lambda: _polar().geodesic_equations,
    "Lambdified": lambda: _polar().lambdify("metric"),
    "Point": lambda: _saddle().at([0, 0]),
    "PrincipalCurvatures": lambda: _saddle().principal_curvatures(lazy=True),
    "PrincipalCurvaturesLambdified": lambda: _saddle().principal_curvatures(lazy=True).lambdify(),
    "Results": lambda: theorems.verify("sphere"),
    "TensorLambdified": lambda: _polar().hessian("r").lambdify(),
}

# Of these objects only the listed members are for programs; the rest take or give the package's inner types.
_ARRAY = (
    "T broadcast_to mean ndim reshape shape size sum swapaxes __abs__ __add__ __array_ufunc__ __getitem__ "
    "__iter__ __len__ __matmul__ __mul__ __neg__ __pos__ __pow__ __radd__ __rmatmul__ __rmul__ __rpow__ "
    "__rsub__ __rtruediv__ __sub__ __truediv__"
)
ONLY = {
    "ArgumentOfAMap": _ARRAY.split(),
    "ComputedNumber": ["is_number", "is_real"],
    "EstimatedFamilyLambdified": ["__call__"],
    "PrincipalCurvatures": ["at", "exact", "lambdify", "__repr__"],
    "PrincipalCurvaturesLambdified": ["__call__"],
}
