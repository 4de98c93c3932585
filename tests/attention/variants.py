"""What every attention variant gets without code of its own, checked from the outside."""

import json

import mpmath
from click.testing import CliRunner

from geomattn.cli import main
from tests import oracle


def oracle_curvature(function, point):
    """The scalar curvature of a map from mpmath numbers to a column, which may be complex."""
    with mpmath.workdps(60):
        step = mpmath.mpf(10) ** -12

        def metric(at):
            slopes = [oracle.partial(function, axis, step)(at) for axis in range(len(at))]
            return mpmath.matrix([[mpmath.re((a.H * b)[0]) for b in slopes] for a in slopes])

        return float(oracle.curvature(metric, [mpmath.mpf(x) for x in point], step)[0])


def softmax(scores):
    exponentials = mpmath.matrix([mpmath.exp(score) for score in scores])
    return exponentials / sum(exponentials)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def reported_curvature(spec, point):
    result = run("curvature", spec, "--json", "--at", point)
    assert result.exit_code == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["verdict"] == "curved"
    return report["points"][0]["scalar_curvature"]


def assert_derives_and_plots(spec, folder, title):
    assert run("derive", spec, "-o", folder / "out.md").exit_code == 0
    assert title in (folder / "out.md").read_text(encoding="utf-8")
    assert run("plot", spec, "-o", folder / "out.png").exit_code == 0
    assert (folder / "out.png").read_bytes().startswith(b"\x89PNG")
