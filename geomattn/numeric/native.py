"""Loops over vectors of floats, written out for Numba's LLVM and compiled to machine code.

Numba's own front end takes seconds over a long formula, and vectorises a loop only if it happens to see how.
Only numbers and the names of operations enter the code: none of a user's text.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from geomattn.numeric.code_cache import cached

LANES = 4
_INTEGER_OPERATIONS = {"fadd": "add", "fsub": "sub", "fmul": "mul"}

Operand: TypeAlias = "Value | float"


class Value:
    """A register. It holds an integer if ``lanes`` is 0, and otherwise a vector of so many floats."""

    def __init__(self, routine: Routine, name: str, lanes: int) -> None:
        self.routine, self.name, self.lanes = routine, name, lanes
        self.type = f"<{lanes} x double>" if lanes else "i64"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.routine.number(other, self.lanes)

    def picked(self, *places: int) -> Value:
        """A vector of these lanes."""
        mask = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
        return self.routine.emit(f"shufflevector {self}, {self}, {mask}", len(places))

    def as_floats(self) -> Value:
        """An integer, in every lane."""
        return self.routine.vector([self.routine.assign(f"sitofp {self} to double")] * LANES)

    def _binary(self, operation: str, other: Operand) -> Value:
        # A fused multiply-add drops one rounding, so every error estimate still holds. Nothing is reordered.
        operation = f"{operation} contract" if self.lanes else _INTEGER_OPERATIONS[operation]
        return self.routine.emit(f"{operation} {self}, {self.like(other).name}", self.lanes)

    def __add__(self, other: Operand) -> Value:
        return self._binary("fadd", other)

    def __sub__(self, other: Operand) -> Value:
        return self._binary("fsub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._binary("fmul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._binary("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __and__(self, mask: int) -> Value:
        return self.routine.emit(f"and {self}, {mask}", 0)

    def __neg__(self) -> Value:
        return self.routine.emit(f"fneg {self}", self.lanes)

    def __abs__(self) -> Value:
        return self.apply("fabs")

    def apply(self, name: str) -> Value:
        """A function of C's library."""
        routine, lanes = self.routine, self.lanes
        if name in ("fabs", "sqrt"):
            routine.declarations[f"declare {self.type} @llvm.{name}.v{lanes}f64({self.type})"] = None
            return routine.emit(f"call {self.type} @llvm.{name}.v{lanes}f64({self})", lanes)
        routine.declarations[f"declare double @{name}(double)"] = None
        entries = (routine.assign(f"extractelement {self}, i32 {place}") for place in range(lanes))
        return routine.vector([routine.assign(f"call double @{name}(double {x})") for x in entries])

    def if_below(self, bound: Operand, chosen: Operand, other: Operand) -> Value:
        """``chosen if self < bound else other``, lane by lane."""
        comparison = "fcmp olt" if self.lanes else "icmp slt"
        holds = self.routine.assign(f"{comparison} {self}, {self.like(bound).name}")
        kind = f"<{self.lanes} x i1>" if self.lanes else "i1"
        return self.routine.emit(
            f"select {kind} {holds}, {self.like(chosen)}, {self.like(other)}", self.lanes
        )

    def larger(self, other: Operand) -> Value:
        """The other, if either is NaN."""
        return self.like(other).if_below(self, self, other)

    def smaller(self, other: Operand) -> Value:
        return self.if_below(other, self, other)

    def as_exponent(self) -> Value:
        """The float whose exponent field holds the last bits of this one."""
        assign, kind = self.routine.assign, f"<{self.lanes} x i64>"
        bits = assign(f"bitcast {self} to {kind}")
        moved = assign(f"shl {kind} {bits}, <{', '.join(['i64 52'] * self.lanes)}>")
        return self.routine.emit(f"bitcast {kind} {moved} to {self.type}", self.lanes)


class Memory:
    """An array of floats. An index reads a whole vector that starts there."""

    def __init__(self, routine: Routine, name: str) -> None:
        self.routine, self.name = routine, name

    def __add__(self, offset: Value | int) -> Memory:
        index = offset if isinstance(offset, Value) else f"i64 {offset}"
        return Memory(
            self.routine, self.routine.assign(f"getelementptr double, double* {self.name}, {index}")
        )

    def _address(self, index: Value | int, lanes: int) -> str:
        kind = f"<{lanes} x double>*"
        return f"{kind} {self.routine.assign(f'bitcast double* {(self + index).name} to {kind}')}, align 8"

    def load(self, index: Value | int, lanes: int) -> Value:
        return self.routine.emit(f"load <{lanes} x double>, {self._address(index, lanes)}", lanes)

    def __getitem__(self, index: Value | int) -> Value:
        return self.load(index, LANES)

    def integer(self, index: Value | int) -> Value:
        """The same bits as an int64."""
        pointer = self.routine.assign(f"bitcast double* {(self + index).name} to i64*")
        return self.routine.emit(f"load i64, i64* {pointer}", 0)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self.routine.lines.append(f"store {value}, {self._address(index, value.lanes)}")

    def gathered(self, indices: Sequence[Value]) -> Value:
        loads = [self.routine.assign(f"load double, double* {(self + index).name}") for index in indices]
        return self.routine.vector(loads)


class Routine:
    """A function of some arrays and then some integers, as it is being written."""

    def __init__(self, arrays: int, integers: int) -> None:
        self.arrays = [Memory(self, f"%array{k}") for k in range(arrays)]
        self.integers = [Value(self, f"%integer{k}", 0) for k in range(integers)]
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._names = map("v{}".format, itertools.count())
        self._start("entry")

    def assign(self, instruction: str) -> str:
        name = f"%{next(self._names)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def emit(self, instruction: str, lanes: int) -> Value:
        return Value(self, self.assign(instruction), lanes)

    def number(self, number: float, lanes: int) -> Value:
        if not lanes:
            return Value(self, str(int(number)), 0)
        entry = f"double 0x{struct.pack('>d', number).hex()}"
        return Value(self, f"<{', '.join([entry] * lanes)}>", lanes)

    def vector(self, entries: Sequence[str]) -> Value:
        vector = self.number(0, len(entries))
        for place, entry in enumerate(entries):
            vector = self.emit(f"insertelement {vector}, double {entry}, i32 {place}", vector.lanes)
        return vector

    def _start(self, label: str) -> None:
        self._label = label
        self.lines.append(f"{label}:")

    def range(
        self, start: Value | int, stop: Value, step: int = 1, carried: list[Value] | None = None
    ) -> Iterator[Value]:
        """Writes a loop around the body of a ``for``. What it puts in ``carried`` goes round the loop."""
        head, body, end = itertools.islice(self._names, 3)
        carried = [] if carried is None else carried
        before, first = self._label, [stop.like(start), *carried]
        self.lines.append(f"br label %{head}")
        self._start(head)
        place = len(self.lines)
        current = [self.emit("", each.lanes) for each in first]
        index, *carried[:] = current
        self.lines.append(
            f"br i1 {self.assign(f'icmp slt {index}, {stop.name}')}, label %{body}, label %{end}"
        )
        self._start(body)
        yield index
        for k, (old, new) in enumerate(zip(first, [index + step, *carried])):
            self.lines[place + k] += f"phi {old.type} [{old.name}, %{before}], [{new.name}, %{self._label}]"
        self.lines.append(f"br label %{head}")
        self._start(end)
        carried[:] = current[1:]

    def call(self, address: Value, arrays: Sequence[Memory], *integers: Value) -> None:
        """Call the `Compiled` routine at an address."""
        kind = f"void ({', '.join(['double*'] * len(arrays) + ['i64'] * len(integers))})*"
        function = self.assign(f"inttoptr {address} to {kind}")
        self.lines.append(f"call void {function}({_listed(arrays, integers)})")

    def compile(self) -> Compiled:
        header = f"define void @kernel({_listed(self.arrays, self.integers)}) nounwind {{"
        source = "\n".join([header, *self.lines, "ret void", "}", *self.declarations])
        return Compiled(source, len(self.arrays), len(self.integers))


def _listed(arrays: Sequence[Memory], integers: Sequence[Value]) -> str:
    return ", ".join([*(f"double* {array.name}" for array in arrays), *map(str, integers)])


class Compiled:
    """Call it with contiguous float64 arrays, and then integers. Other threads run meanwhile."""

    def __init__(self, source: str, arrays: int, integers: int) -> None:
        triple, processor, features = _host()
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, features, jit=True)

        def parsed(text: str) -> llvm.ModuleRef:
            module = llvm.parse_assembly(text)
            module.triple, module.data_layout = triple, str(machine.target_data)
            module.verify()
            return module

        description = repr((source, _host(), llvmlite.__version__, llvm.llvm_version_info))
        code = cached(description, lambda: machine.emit_object(parsed(source)))
        # The engine owns the memory that the code runs from.
        self._engine = llvm.create_mcjit_compiler(parsed(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arrays, *[ctypes.c_int64] * integers)
        self.address: int = self._engine.get_function_address("kernel")
        self._function: Callable[..., None] = signature(self.address)

    def __call__(self, arrays: Sequence[np.ndarray], *integers: int) -> None:
        assert all(array.flags.c_contiguous and array.dtype == np.float64 for array in arrays)
        self._function(*[array.ctypes.data for array in arrays], *integers)


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ""
    with contextlib.suppress(RuntimeError):  # some platforms do not tell
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features
