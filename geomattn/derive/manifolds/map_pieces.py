"""Names for the pieces of a map: found in its entries, or given to its results as its program runs."""

from __future__ import annotations

import contextlib

import numpy as np
import sympy

from geomattn.derive.manifolds.named_expressions import Glossary, is_trivial, size
from geomattn.derive.matrices.roles import core, essence
from geomattn.errors import WorkLimitError
from geomattn.geometry.maps import TracedMap
from geomattn.geometry.setting import Setting
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import RULES, run
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import object_array
from geomattn.program.steps import Primitive, Program, Step

_SYMPY_OPERATIONS = 5000
# In symbols. The derivatives of a piece grow with the square of its length.
_LONGEST_FOUND = 14
_LONGEST_UNNAMED = 2


def named_entries(setting: Setting, glossary: Glossary, entries: np.ndarray | None) -> list[sympy.Expr]:
    """The map in the glossary's names. Without its ``entries`` as whole expressions, it needs a program."""
    image = setting.source.maps[0]
    if isinstance(image, TracedMap) and image.program.output.primitive is not Primitive.FORMULAS:
        if entries is None:
            return _step_by_step(setting, image.program, glossary)
        found, given = (Glossary(glossary.coordinates, glossary.notation) for _ in range(2))
        found.is_naming_the_map = given.is_naming_the_map = True
        lengths = [*map(size, (*found.named(list(entries)), *found.meanings.values()))]
        with contextlib.suppress(WorkLimitError):
            if max(lengths) > _LONGEST_FOUND:
                pieces = (*_step_by_step(setting, image.program, given), *given.meanings.values())
                if sum(size(x) ** 2 for x in pieces) < sum(length**2 for length in lengths) / 2:
                    return _step_by_step(setting, image.program, glossary)
    if entries is None:
        raise WorkLimitError("the map is too large to write out.")
    return glossary.named(list(entries))


def coordinates_jet(setting: Setting) -> Jet:
    point = object_array(setting.coordinates, (setting.dimension,))
    return Jet.variables(Symbolic(setting.values, _SYMPY_OPERATIONS), 0, point)


def _step_by_step(setting: Setting, program: Program, glossary: Glossary) -> list[sympy.Expr]:
    x, varying, values = coordinates_jet(setting), program.varying, dict[Step, Jet]()
    for step in program.steps:
        if not step.operands:
            values[step] = x if step.primitive is Primitive.INPUT else x.like(step.option)
            continue
        values[step] = RULES[step.primitive](step, *(values[operand] for operand in step.operands))
        if step in varying and essence(step) is not essence(program.output) and _ends_a_piece(step, program):
            entries = glossary.named(list(values[step].value.flat))
            longest = 0 if step.primitive is Primitive.DIVIDE else _LONGEST_UNNAMED
            names = (y if is_trivial(y) or size(y) <= longest else glossary.piece(y) for y in entries)
            values[step] = Jet(x.arithmetic, 0, {(): object_array(names, values[step].value.shape)})
    return glossary.named(list(values[program.output].value.flat))


def _ends_a_piece(step: Step, program: Program) -> bool:
    """Whether it is more than a term of one later sum, or the logits that a softmax names itself."""
    users = [user.primitive for user in program.users[step]]
    return step.primitive not in (Primitive.MOVE, Primitive.BOUNDED) and users not in (
        [Primitive.ADD],
        [Primitive.NEGATE],
        [Primitive.SOFTMAX],
    )


def has_the_names_of(step: Step, role: str, setting: Setting, glossary: Glossary) -> bool:
    """Whether each name that the glossary has for a role, such as y_2, is that entry of the step."""
    notation = glossary.notation
    if role in "wz":
        # A softmax names all its weights and logits, in order, except those that are masked.
        softmaxes = [x for x in glossary.meanings if x.name.startswith(notation.write("Z"))]
        weights = [x for x in glossary.meanings if x.name.startswith(notation.write("w_"))]
        return not softmaxes or (len(softmaxes) == 1 and (len(weights),) == core(step.shape))
    names = {x for x, own in glossary.roles.items() if own == role}
    with contextlib.suppress(WorkLimitError):
        entries = (
            map(glossary.abbreviated, run(Program(step), coordinates_jet(setting)).value.flat)
            if names
            else ()
        )
        return names <= {x for i, x in enumerate(entries) if x == notation.entry(role, i)}
    return False
