"""A verdict for all sizes: a proof that holds for each, or one size at which the manifold is curved."""

from __future__ import annotations

import contextlib
import random
from dataclasses import replace

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.general.instance import GeneralSetting
from geomattn.geometry.general.quantities import Geometry, OutputGeometry
from geomattn.geometry.verdict import Verdict
from geomattn.indexed.atoms import Applied, Named, inside, is_never_negative
from geomattn.indexed.normal_form import proves_zero
from geomattn.indexed.unknowns import plain
from geomattn.program.steps import Primitive

# For the sizes that make up the point, and for all others.
_TRIALS = ((2, 4), (3, 5), (1, 3))
_LINEAR = (
    Primitive.ADD,
    Primitive.MULTIPLY,
    Primitive.MATMUL,
    Primitive.NEGATE,
    Primitive.SUM,
    Primitive.MOVE,
)


def decide(setting: GeneralSetting, geometry: Geometry) -> Verdict:
    unknowns, n = setting.unknowns, geometry.size
    found = inside([geometry.output])
    is_smooth = not any(isinstance(x, Applied) and x.name in ("step", "sign") for x in found)
    # A root of a square is an absolute value.
    has_root = any(
        isinstance(x, Named) and x.role == "r" and x.whole.depends_on(geometry.point) for x in found
    )
    scope = "" if is_smooth and not has_root else " between its kinks"
    if isinstance(geometry, OutputGeometry) and proves_zero(
        geometry.second_derivative, (geometry.outputs, n, n)
    ):
        return Verdict(
            "flat",
            f"The second derivatives vanish, so the map is affine{scope}, for all sizes and values.",
            method="affine",
        )
    hull = unknowns.value(_hull(setting)) if isinstance(geometry, OutputGeometry) else None
    own = {symbol.name for symbol in n.free_symbols}
    sizes = [name for name in unknowns.open if name in unknowns.sizes]
    trials = [
        {name: pair[name not in own] for name in sizes} for pair in _TRIALS[: len(_TRIALS) if sizes else 1]
    ]
    verdicts = []
    for trial in trials:
        if (verdict := _at_random(setting, trial)).status == "curved":
            if is_smooth:  # with kinks, a smaller size that is flat takes a proof for each piece
                return _smallest(setting, trial, verdict, hull)
            return replace(verdict, reason=_curved_at(trial, verdict))
        verdicts.append((verdict, unknowns.given(trial).value(n)))
    # Where the rank is lower the metric has no inverse, and the proofs below say nothing of the image.
    is_regular = is_smooth and all(verdict.rank == size for verdict, size in verdicts)
    scope = f"This holds for all sizes and values, wherever det g ≠ 0. It says nothing of a rank below {n}."
    proof = None
    if is_regular and hull is not None and is_never_negative(unknowns.value(n) - hull):
        reason = (
            f"The outputs lie in an affine space of dimension at most {hull}, which a map of rank {n} fills."
        )
        proof = Verdict("flat", f"{reason} {scope}", method="hull")
    elif is_regular and proves_zero(geometry.riemann_lowered, (n,) * 4):
        proof = Verdict("flat", f"The normal form of the Riemann tensor is 0. {scope}", method="exact")
    if proof is not None:
        # One narrow size, such as a latent's, lowers the rank everywhere, and may leave a curved image.
        for narrow in (name for name in sizes if name not in own):
            trial = {name: 2 if name == narrow else 3 if name in own else 4 for name in sizes}
            if (verdict := _at_random(setting, trial)).status == "curved":
                reason = f"{_curved_at(trial, verdict)} At all sizes, it is flat wherever det g ≠ 0."
                return replace(verdict, reason=reason)
        return proof
    tried = "; ".join(
        f"{verdict.status} at {_listed(trial)}" for trial, (verdict, _) in zip(trials, verdicts)
    )
    return Verdict(
        "undecided",
        f"No proof for all sizes was found. With random values it is {tried}. Try others with subs.",
    )


def _at_random(setting: GeneralSetting, sizes: dict[str, int]) -> Verdict:
    """With the values that it used among its parameters."""
    for all_positive in (False, True):  # roots and logarithms may need positive values
        with contextlib.suppress(GeomattnError):  # such as a degenerate metric of weights
            drawn = setting.drawn(sizes, random.Random(0), all_positive=all_positive)
            verdict = replace(setting, unknowns=drawn).instance(work_limit=QUICK_WORK).flatness()
            values = {name: entries.exact.tolist() for name, entries in drawn.entries.items()}
            return replace(verdict, parameters={**drawn.numbers, **values, **verdict.parameters})
    return Verdict("undecided", "")


def _smallest(
    setting: GeneralSetting, sizes: dict[str, int], verdict: Verdict, hull: sympy.Expr | None
) -> Verdict:
    """Each size is lowered for as long as the manifold stays curved."""
    for name in sizes:
        while sizes[name] > 1:
            smaller = sizes | {name: sizes[name] - 1}
            known = setting.unknowns.given(smaller)
            is_filled = hull is not None and known.value(hull) <= known.value(setting.point.shape[0])
            if is_filled or (found := _at_random(setting, smaller)).status != "curved":
                break
            sizes, verdict = smaller, found
    n = setting.unknowns.value(setting.point.shape[0])
    reason = _curved_at(sizes, verdict)
    if hull is not None and not (hull - n).is_number:
        reason += f" If {hull} ≤ {n}, it is flat wherever det g ≠ 0."
    return replace(verdict, reason=reason)


def _curved_at(sizes: dict[str, int], verdict: Verdict) -> str:
    return f"It is curved at {_listed(sizes)}, with the values in the verdict's parameters. {verdict.reason}"


def _listed(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items()) or "the given sizes"


def _hull(setting: GeneralSetting) -> sympy.Expr:
    """A bound on the dimension of the outputs' affine hull, from the steps that are an affine map away."""
    step, moving, bounds = setting.program.output, setting.program.varying, []
    while True:
        size = plain(sympy.Mul(*step.shape))
        bounds.append(
            size - size / plain(step.shape[step.option.axis]) if step.primitive is Primitive.SOFTMAX else size
        )
        inner = [operand for operand in step.operands if operand in moving]
        is_scaled = step.primitive is Primitive.DIVIDE and step.operands[1] not in moving
        if len(inner) != 1 or not (step.primitive in _LINEAR or is_scaled):
            break
        (step,) = inner
    n = setting.unknowns.value(plain(setting.point.shape[0]))
    return next((x for x in bounds if is_never_negative(n - setting.unknowns.value(x))), bounds[-1])
