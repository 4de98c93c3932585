"""Plants errors in a copy of the package, and fails unless mypy and the import linter report each one."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A file, a piece of it, what replaces that, and what the report must then say.
TYPE_ERRORS = [
    ("geometry/tensors/tensor.py", "field._recipe_on(", "field._recipy(", 'no attribute "_recipy"'),
    ("geometry/tensors/evaluation.py", "site.analysis.", "site.analysys.", 'no attribute "analysys"'),
    ("geometry/manifold.py", ".analysis.verdict", ".analysis.verdikt", 'no attribute "verdikt"'),
    ("geometry/curvature.py", "lowered(c, b, a, d)", "lowered(c, b, a)", 'in call to "riemann_lowered"'),
    ("models/torch_curvature.py", "torch.linalg.qr(", "torch.linalg.qrr(", 'no attribute "qrr"'),
]
CYCLE = (
    "geometry/symmetry.py",
    "    return min(pair), max(pair)",
    "    import geomattn.geometry.curvature",
    "No cycles are allowed in geomattn.geometry",
)


def missed(command, plants):
    """What the command should have said of the planted errors, and did not."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "geomattn", Path(folder, "geomattn"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        if (ROOT / ".mypy_cache").exists():
            shutil.copytree(ROOT / ".mypy_cache", Path(folder, ".mypy_cache"))
        for name, old, new, _ in plants:
            path = Path(folder, "geomattn", name)
            if old not in (source := path.read_text("utf-8")):
                sys.exit(f"{name} no longer holds {old!r}. Plant the error elsewhere.")
            path.write_text(source.replace(old, new, 1), "utf-8")
        run = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    return [report for *_, report in plants if not run.returncode or report not in run.stdout]


if __name__ == "__main__":
    if unreported := missed(["mypy"], TYPE_ERRORS) + missed(["lint-imports"], [CYCLE]):
        sys.exit("These planted errors went unreported:\n" + "\n".join(unreported))
    print(f"All {len(TYPE_ERRORS) + 1} planted errors were reported.")
