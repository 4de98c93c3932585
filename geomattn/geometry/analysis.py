"""What is proved about a manifold as a whole: its rank, its verdict, and a chart on its image."""

from __future__ import annotations

from collections.abc import Sequence

from geomattn.geometry.maps import TracedMap
from geomattn.geometry.metric_sources import Weights
from geomattn.geometry.pieces import has_pieces
from geomattn.geometry.rank import (
    QUICK_SEARCH,
    SCATTERED_SEARCH,
    WIDE_SEARCH,
    Rank,
    Witness,
    best_witness,
    degenerate_error,
    find_rank,
    restricted,
    witness_at_point,
)
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.verdict import Verdict, decide
from geomattn.geometry.verdict_wording import format_values
from geomattn.lazy import lazy
from geomattn.numeric.balls import FLOAT_BITS, PRECISIONS
from geomattn.program.steps import Primitive

_MANY_PRODUCTS, _MANY_WEIGHTS = 64, 2**14


class Analysis:
    """The proofs about one setting. Each is sought on first use, and kept."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @lazy
    def rank(self) -> Rank:
        return find_rank(self.setting)

    @lazy
    def verdict(self) -> Verdict:
        return decide(self.setting, self.rank)

    def require_regular(self) -> None:
        if not self._is_plainly_regular and self.rank.lower < self.setting.dimension:
            raise degenerate_error(self.setting, self.rank.witness)

    @lazy
    def _is_plainly_regular(self) -> bool:
        """One sample of a large map, at the precision that is likely to prove it soonest."""
        image, n = self.setting.source.maps[0], self.setting.dimension
        steps = image.program.steps if isinstance(image, TracedMap) else ()
        sizes = (step.option.entries.size for step in steps if step.primitive is Primitive.CONSTANT)
        if sum(step.primitive is Primitive.MATMUL for step in steps) > _MANY_PRODUCTS:
            bits = PRECISIONS[1]  # each product widens the balls
        elif max(sizes, default=0) > _MANY_WEIGHTS:
            bits = FLOAT_BITS  # the weights take longer to read exactly than to use
        else:
            return False
        witness = best_witness(self.setting, ((bits, 1),), n)
        return witness is not None and len(witness.kept) == n

    @lazy
    def meets_its_conditions(self) -> bool:
        """The metric has a formula for a negative variance or weight too, which means nothing."""
        setting, source = self.setting, self.setting.source
        has_margins = setting.needs_a_point and setting.margins
        if not (source.condition_count(setting.shapes) or has_margins or isinstance(source, Weights)):
            return True
        if any(function not in setting.values for function in setting.functions):
            return True  # a stand-in may break a condition that other functions meet
        return best_witness(setting, (*QUICK_SEARCH, *WIDE_SEARCH, *SCATTERED_SEARCH), 0) is not None

    @lazy
    def curved_witness(self) -> Witness | None:
        """The sample of a curved verdict. Between kinks, the rank there may be below the highest."""
        setting, verdict = self.setting, self.verdict
        if verdict.point is None:
            return None
        values = {name: verdict.parameters[str(name)] for name in (*setting.symbols, *setting.functions)}
        return witness_at_point(setting.with_values(values), verdict.point, self.rank.lower)

    @lazy
    def chart_witness(self) -> Witness:
        """Where the default chart on the image lies."""
        plain = self.rank.witness
        if not has_pieces(self.setting):
            return plain
        if Analysis(self.chart_at(plain.kept, plain.values)).verdict.status == "curved":
            return plain
        curved = self.curved_witness
        return curved if curved and len(curved.kept) == len(plain.kept) else plain

    def chart_at(self, kept: Sequence[int], frozen: Values) -> Setting:
        """The chart on the image that keeps some coordinates, and holds the others at ``frozen``."""
        setting = self.setting
        chart = restricted(setting, kept, frozen)
        if has_pieces(setting):
            held = format_values({x: frozen[x] for x in setting.coordinates if x not in chart.coordinates})
            chart.restriction += f" This chart holds {held}, so it may cover only a part of the image."
        return chart
