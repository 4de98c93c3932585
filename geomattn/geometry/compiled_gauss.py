"""A large map's quantities in compiled code: the map for all of them, and the scalar curvature to its end."""

from __future__ import annotations

import numpy as np

from geomattn.geometry.dense_gauss import WholeQuantity
from geomattn.numeric.dense.shadows import Shadowed, Shadows
from geomattn.numeric.machine import kernels
from geomattn.numeric.machine.assembly import Assembly, Block, Machine, NotCompiled, gain
from geomattn.numeric.machine.translation import CompiledPlan, Translation, kept_machine

_MULTIPLES = {"gaussian_curvature": 1, "scalar_curvature": 2}
# A call of the machine takes about a tenth of a second at most, so that Ctrl-C is heard.
_BATCH_FLOATS, _LARGEST_BATCH = 2**21, 2048


class CompiledQuantity(WholeQuantity):
    """NumPy still does whatever the machine does not."""

    plan_type = CompiledPlan

    def _machine(self, arithmetic: Shadows) -> Machine | None:
        if self.name not in _MULTIPLES or self.spread or self.swept:
            return None
        return kept_machine(arithmetic, self, lambda: self._curvature(arithmetic))

    def batch(self, arithmetic: Shadows) -> int:
        return min(_BATCH_FLOATS // self.width, _LARGEST_BATCH) if self._machine(arithmetic) else 0

    def __call__(self, point: Shadowed) -> tuple[np.ndarray, np.ndarray]:
        machine, n = self._machine(point.arithmetic), self.dimension
        if machine is None:
            return super().__call__(point)
        data = machine(point.data[:, 0])
        data[..., 1] += data[..., 2:].sum(axis=-1) + 1
        return data[..., :1] * _MULTIPLES[self.name], data[..., 1 : 2 + n]

    def _curvature(self, arithmetic: Shadows) -> Machine:
        """From a point to the sum of its sectional curvatures, |μ|², and the diagonal of the metric."""
        assembly, n = Assembly(), self.dimension
        point, axes = assembly.new(1, n), assembly.constant(np.stack([np.eye(n)] * 2))

        def image(directions: Block, order: int) -> Block:
            x = assembly.moved(np.arange(n + n * n), point, directions.flat())
            return Translation(assembly, arithmetic, n, order)(self.image, Block(x.address, 1 + n, n))

        jet = image(axes, 1 if self.has_two_passes else 2)
        if jet.rows <= n:
            raise NotCompiled
        size, pairs = jet.size, n * (n + 1) // 2
        lengths, frame, change = assembly.new(1, 1 + n), assembly.new(n, size), assembly.new(n, n)
        assembly.emit(kernels.squared_lengths, lengths.address, 1 + n, size, jet.address)
        assembly.emit(
            kernels.frame, frame.address, change.address, n, size, jet.part(1, n).address, gain(size)
        )
        second = (image(change, 2) if self.has_two_passes else jet).part(1 + n, pairs)
        if not second.rows:
            raise NotCompiled
        tangential = assembly.inner(assembly.inner(second, frame), assembly.transposed(frame))
        assembly.release(tangential)  # the difference takes its place
        form = assembly.added(second, tangential, -1)
        if not self.has_two_passes:
            form = assembly.inner(_on_pairs(assembly, change), assembly.transposed(form))
        total, spare = assembly.new(1, 1), assembly.new(1, size)
        assembly.emit(
            kernels.sum_of_sections, total.address, n, size, form.address, spare.address, gain(n * size)
        )
        return assembly.finished(point, assembly.moved(np.arange(2 + n), total, lengths))


def _on_pairs(assembly: Assembly, change: Block) -> Block:
    """The matrix by which a change of basis F acts on a symmetric form: F_ac F_bd + F_ad F_bc, for c < d."""
    n = change.size
    c, d = np.triu_indices(n)
    a, b = c[:, None] * n, d[:, None] * n
    terms = []
    for picks in ((a + c, b + d), (np.where(c < d, a + d, -1), b + c)):
        x, y = (assembly.moved(each, change.flat()) for each in picks)
        terms.append(assembly.new(1, x.size))
        assembly.emit(kernels.multiply, terms[-1].address, 0, 0, x.size, *x[:2], *y[:2])
    return Block(assembly.added(terms[0], terms[1]).address, len(c), len(c))
