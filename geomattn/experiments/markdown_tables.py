"""An experiment's results as Markdown tables, which also read well in a terminal."""

from __future__ import annotations

from typing import Any

LABELS = {
    "accuracy": "accuracy",
    "proxy": "proxy",
    "token_proxy": "token proxy",
    "relative_proxy": "proxy / size",
    "curvature": "median abs(R)",
    "total_curvature": "total curvature",
    "size": "size",
    "typical_curvature": "typical curvature",
    "read_curvature": "curvature as read",
    "typical_bending": "typical bending",
    "relative_area": "area / size²",
}
_MAIN = ("proxy", "token_proxy", "curvature", "total_curvature")
PUSHED = (
    "typical_curvature",
    "total_curvature",
    "read_curvature",
    "typical_bending",
    "relative_area",
    "size",
)
_KINDS = {"pearson": "Pearson", "spearman": "Spearman", "between": "between cells", "within": "within cells"}


def tables(results: dict[str, Any]) -> dict[str, str]:
    """Each table under its title. Every entry is an estimate followed by its 95% interval."""
    summary = results["summary"]
    varying = [*{"gating": ["task"], "depth": ["layers"]}.get(results["experiment"], []), "variant"]
    penalised = [cell for cell in summary if "effect" in cell]
    shown = [name for name in (PUSHED if penalised else _MAIN) if name in summary[0]["mean"]]

    def table(part: str, cells: list[dict]) -> str:
        unit, spec, kind = ("%", ".1f", "") if part == "mean" else ("points", "+.1f", ", ratio")
        return _table(
            [*varying, f"accuracy, {unit}", *(LABELS[name] + kind for name in shown)],
            [
                [str(cell[key]) for key in varying]
                + [_interval(cell[part]["accuracy"], spec, 100)]
                + [_interval(cell[part][name], "#.3g") for name in shown]
                for cell in cells
            ],
        )

    changed = [cell for cell in summary if cell["variant"] != "ungated"]
    found = {"Means over seeds": table("mean", summary)}
    if penalised:
        found["Change from the same model without the penalty"] = table("effect", penalised)
    found |= {
        "Change from the ungated model with the same seed": table("change", changed),
        "Correlations": _table(
            ["task", "pair", *_KINDS.values()],
            [
                [row["task"], f"{LABELS[row['x']]}, {LABELS[row['y']]}"]
                + [_interval(row[kind], "+.2f") for kind in _KINDS]
                for row in results["correlations"]
            ],
        ),
    }
    if results["growth"]:
        names = [*shown, "size"]
        found["Exponent of growth with depth"] = _table(
            ["variant", *(LABELS[name] for name in names)],
            [
                [row["variant"], *(_interval(row["exponent"][name], "+.2f") for name in names)]
                for row in results["growth"]
            ],
        )
    return found


def _interval(interval: dict[str, float], spec: str, factor: float = 1) -> str:
    estimate, low, high = (
        format(factor * interval[end], spec).rstrip(".") for end in ("estimate", "low", "high")
    )
    return f"{estimate} ({low}, {high})"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
