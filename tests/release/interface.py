"""The public interface as facts, one to a line, and whether today's facts keep a release's.

A fact is ``name kind [detail]``, such as ``geomattn:Tensor.shape attribute``. Most must recur word for word.
The kinds in `_WIDENS` may also grow, as when a call gains an optional parameter.
"""

import ast
import dataclasses
import importlib
import inspect
import operator
import re
from functools import cache
from inspect import Parameter

import click

from geomattn.cli import main
from tests.release.samples import ONLY, SAMPLES

MODULES = [
    "geomattn", "geomattn.ops", "geomattn.plot", "geomattn.derive", "geomattn.theorems", "geomattn.families",
    "geomattn.bilinear", "geomattn.moments", "geomattn.attention.mobius", "geomattn.attention.transport",
    "geomattn.models", "geomattn.experiments",
]  # fmt: skip
NEED_TORCH = ("geomattn.models", "geomattn.experiments")
# Paths outside those modules that the manual, a traceback or the installed script hands to users.
_PATHS = {
    "geomattn.cli": ["main"],
    "geomattn.errors": ["DegenerateMetricError", "GeomattnError", "SingularPointWarning", "WorkLimitError"],
    "geomattn.numeric.constant": ["Constant"],
    "geomattn.numeric.direct": ["on_any_input"],
}
_RETURNED, _COMMAND = "returned", "command"
SECTIONS = [*MODULES, *_PATHS, _RETURNED, _COMMAND]

# Listed, since the other special names of a class vary with the version of Python.
_PROTOCOLS = (
    "array array_ufunc bool call complex copy deepcopy enter exit float format int iter len next repr "
    "reversed round str"
)
_OPERATORS = {name[2:-2] for name in dir(operator) if name[:2] == "__" and hasattr(operator, name[2:-2])}
_SPECIAL = {f"__{name}__" for name in (*_PROTOCOLS.split(), *_OPERATORS, *(f"r{x}" for x in _OPERATORS))}
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def facts(section):
    """What the imported geomattn offers in one of the `SECTIONS`."""
    if section == _COMMAND:
        return set(command_facts(_COMMAND, main))
    if section == _RETURNED:
        names = [name for name in SAMPLES if ":" not in name]
        return {f for n in names for f in object_facts(f"{section}:{n}", SAMPLES[n](), ONLY.get(n))}
    return set(module_facts(importlib.import_module(section), SAMPLES, _PATHS.get(section)))


def broken(released, current):
    """The released facts that the current ones do not keep."""
    current = {*current, *(fact.replace(" exported", " present") for fact in current)}
    details = {(name, kind): detail for name, kind, detail in map(_parts, current)}

    def is_kept(fact):
        name, kind, was = _parts(fact)
        return kind in _WIDENS and (name, kind) in details and _WIDENS[kind](was, details[name, kind])

    return sorted(fact for fact in set(released) - current if not is_kept(fact))


def _parts(fact):
    return (*fact.split(" ", 2), "")[:3]


def module_facts(module, samples, names=None):
    exported = module.__all__ if names is None else ()
    # The package lists the submodules that are its attributes, though `import *` leaves some out.
    for key in names or (dir(module) if module.__name__ == "geomattn" else exported):
        name, entry = f"{module.__name__}:{key}", getattr(module, key)
        yield f"{name} {'exported' if key in exported else 'present'}"
        if inspect.isclass(entry):
            yield from _class_facts(name, entry)
            if name in samples and isinstance(sample := samples[name](), entry):
                yield from object_facts(name, sample)
        elif inspect.isroutine(entry):
            yield f"{name} call {_signature(entry)}"


def _class_facts(name, owner):
    if any(inspect.isfunction(getattr(owner, method)) for method in ("__init__", "__new__")):
        yield f"{name} call {_signature(owner)}"
    if issubclass(owner, BaseException):
        yield from _ancestry(name, owner)


def object_facts(name, sample, only=None):
    """What can be done with the object. Nothing is evaluated, since an attribute may take long."""
    kind = type(sample)
    keys = {key for holder in (sample, *_own(kind)) for key in getattr(holder, "__dict__", ())}
    for key in keys if only is None else keys.intersection(only):
        member = inspect.getattr_static(sample, key)
        if key in _SPECIAL or re.fullmatch(r"_repr_\w+_", key):
            if member is not None:
                yield f"{name}.{key} operator"
            if key == "__call__":
                yield f"{name}.{key} call {_signature(sample)}"
        elif key.startswith("_"):
            continue
        elif key not in getattr(sample, "__dict__", ()) and _is_method(member):
            yield f"{name}.{key} call {_signature(getattr(sample, key))}"
            if isinstance(member, classmethod | staticmethod):
                yield f"{name}.{key} static"
        else:
            yield f"{name}.{key} attribute"
    yield from _ancestry(name, kind)
    if only is None:
        if kind.__hash__ is not None:
            yield f"{name} hashable"
        if dataclasses.is_dataclass(kind):
            yield f"{name} fields {' '.join(field.name for field in dataclasses.fields(kind))}"
        if hasattr(kind, "_fields"):
            yield f"{name} unpacks {' '.join(kind._fields)}"


def _is_method(member):
    # A descriptor that cannot be called, such as a cached property, is read like any attribute.
    return isinstance(member, classmethod | staticmethod) or (callable(member) and hasattr(member, "__get__"))


def _package(owner):
    return owner.__module__.partition(".")[0]


def _ancestry(name, kind):
    """The classes that `isinstance` or `except` can name: the exported ones, and other packages'."""
    for owner in kind.__mro__[:-1]:
        if _package(owner) == _package(kind):
            yield from (f"{name} is {path}" for path in _exported_classes().get(owner, ()))
        elif _package(owner) == "builtins" or any(owner in heir.__bases__ for heir in _own(kind)):
            yield f"{name} is {_package(owner)}:{owner.__name__}"


def _own(kind):
    return [owner for owner in kind.__mro__ if _package(owner) == _package(kind)]


@cache
def _exported_classes():
    paths = {}
    for module in (importlib.import_module(name) for name in MODULES if name not in NEED_TORCH):
        for key in module.__all__:
            if inspect.isclass(entry := getattr(module, key)):
                paths.setdefault(entry, []).append(f"{module.__name__}:{key}")
    return paths


def _signature(function):
    """Without annotations, and without a private catch-all such as ``**_ignored``."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    parameters = [
        p.replace(annotation=p.empty, default=made.get(p.name, p.default))
        for p in inspect.signature(function).parameters.values()
        if not (p.kind in _VARIADIC and p.name.startswith("_"))
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def _accepts(was, now):
    """Whether every call that the first signature allows means the same under the second."""
    old, new = (ast.parse(f"def f{text}: ...").body[0].args for text in (was, now))
    old_places, new_places = ([p.arg for p in (*x.posonlyargs, *x.args)] for x in (old, new))
    if len(new_places) < len(old_places) or (old.kwarg and not new.kwarg):
        return False
    if old.vararg and (not new.vararg or len(new_places) > len(old_places)):
        return False
    old_names, new_names = ({p.arg for p in (*x.args, *x.kwonlyargs)} for x in (old, new))
    successor = dict(zip(old_places, new_places)) | {p.arg: p.arg for p in old.kwonlyargs}
    old_defaults, new_defaults = _defaults(old), _defaults(new)
    return (
        all(name in new_names and successor[name] == name for name in old_names)
        and all(new_defaults.get(successor[name]) == value for name, value in old_defaults.items())
        and {*new_places, *new_names} <= {*successor.values(), *new_defaults}
    )


def _defaults(arguments):
    places = [*arguments.posonlyargs, *arguments.args]
    pairs = [*zip(places[::-1], arguments.defaults[::-1]), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
    return {parameter.arg: ast.unparse(value) for parameter, value in pairs if value is not None}


def command_facts(name, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    parameters = command.get_params(context)
    arguments = [p for p in parameters if isinstance(p, click.Argument)]
    # A command's arguments are a call by position alone.
    spelled = [
        f"{'*' * (p.nargs == -1)}{p.name}{'=None' * (p.nargs > 0 and not p.required)}" for p in arguments
    ]
    fixed = sum(p.nargs > 0 for p in arguments)
    yield f"{name}: call ({', '.join([*spelled[:fixed], *['/'][:fixed], *spelled[fixed:]])})"
    needed = [max(p.opts, key=len) if p not in arguments else "*" for p in parameters if _is_demanded(p)]
    yield f"{name}: needs {' '.join(sorted(needed))}".rstrip()
    for option in parameters:
        if isinstance(option, click.Option):
            yield from _option_facts(name, option)
    for key in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_facts(f"{name}:{key}", command.get_command(context, key), context)


def _is_demanded(parameter):
    return parameter.required and (isinstance(parameter, click.Option) or parameter.nargs == -1)


def _option_facts(command, option):
    default, kind = option.to_info_dict()["default"], option.type
    for flags, turns in ((option.opts, "on"), (option.secondary_opts, "off")):
        for flag in flags:
            name = f"{command}:{flag}"
            yield from (f"{name} same {other}" for other in flags if other != flag)
            if option.is_flag:
                yield f"{name} switch {turns}, {'on' if default else 'off'} by default"
                continue
            yield f"{name} takes {option.nargs} {kind.name.removesuffix(' range')}"
            yield f"{name} default {default!r}"
            yield from (f"{name} choice {choice}" for choice in getattr(kind, "choices", ()))
            if option.multiple:
                yield f"{name} repeatable"
            if isinstance(kind, click.types.IntParamType | click.types.FloatParamType):
                low, high = getattr(kind, "min", None), getattr(kind, "max", None)
                yield f"{name} range {'-inf' if low is None else low} {'inf' if high is None else high}"


def _contains_range(was, now):
    (old_low, old_high), (low, high) = (map(float, text.split()) for text in (was, now))
    return low <= old_low and old_high <= high


_WIDENS = {
    "call": _accepts,
    "fields": lambda was, now: set(was.split()) <= set(now.split()),
    "needs": lambda was, now: set(now.split()) <= set(was.split()),
    "range": _contains_range,
}
