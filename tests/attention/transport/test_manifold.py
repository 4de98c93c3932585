from pathlib import Path

import mpmath
import numpy as np
import pytest

import geomattn as ga
from geomattn.attention.transport import rope_generator
from geomattn.derive import recheck
from tests.attention import variants
from tests.attention.transport.reference import LEFT, RIGHT, pateso_matrix, symplectic

SPEC = Path(__file__).parents[3] / "examples" / "specs" / "transport.toml"
EYE, POINT = np.eye(4), [0.5, -0.25]
CONTEXT, GRID = [[1, 0, 0, 1], [0, 1, 1, 0], [1, -1, 2, 0]], [[0, 0], [1, 0], [0, 1], [1, 1]]
SKEW = LEFT["i"] + 2 * RIGHT["j"]
FRAMES, GATE = EYE + np.random.default_rng(0).integers(-2, 3, size=(4, 4, 4)) / 8, [1, 0, -1, 0.5]


def exponentials(generators):
    return [mpmath.expm(mpmath.matrix(generator.tolist())) for generator in generators]


def on_the_grid(**options):
    return [pateso_matrix(point, GRID[-1], **options) for point in GRID]


# The options, and the rotation from each token to the last.
CASES = {
    "rope": ({"transport": "rope"}, exponentials(n * rope_generator(4) for n in (3, 2, 1, 0))),
    "flat": ({"generator": SKEW}, exponentials(n * SKEW for n in (3, 2, 1, 0))),
    "sandwich": (
        {"transport": "sandwich", "generator": SKEW, "positions": GRID},
        exponentials(symplectic(point, GRID[-1]) * SKEW for point in GRID),
    ),
    "pateso": (
        {"transport": "pateso", "left": ["i", "j"], "positions": GRID},
        on_the_grid(frequencies=[[1, 1]], coupling=[1], left=("i", "j")),
    ),
}


def by_definition(turns, frames=(EYE,) * 4, gate=None):
    turns, frames = ([mpmath.matrix(matrix.tolist()) for matrix in group] for group in (turns, frames))

    def output(point):
        tokens = mpmath.matrix([*CONTEXT, [*point, 0, 0]])
        gates = [1] * 4 if gate is None else [mpmath.sigmoid(x) for x in tokens * mpmath.matrix(gate)]
        lowered = tokens[3, :] * (frames[3] * frames[3].T) ** -1
        carried = [frames[3] * turns[n] * frames[n] ** -1 * tokens[n, :].T for n in range(4)]
        return tokens.T * variants.softmax(
            gates[3] * s * (lowered * k)[0] / 2 for s, k in zip(gates, carried)
        )

    return output


@pytest.mark.parametrize("case", CASES)
def test_curvature_is_that_of_the_definition(case):
    options, turns = CASES[case]
    head = ga.TransportHead(EYE, EYE, EYE, CONTEXT, frames=FRAMES, metric_gate=GATE, **options)
    manifold = ga.output_manifold(head, "u v", directions=EYE[:2])
    expected = variants.oracle_curvature(by_definition(turns, FRAMES, GATE), POINT)
    assert manifold.flatness().status == "curved"
    assert manifold.lambdify("scalar_curvature")(POINT) == pytest.approx(expected, rel=1e-9)


def test_over_the_whole_token_the_image_fills_its_hull():
    head = ga.TransportHead(EYE, EYE, EYE, CONTEXT, transport="pateso", positions=GRID, coupling="c")
    assert ga.output_manifold(head, "s t u v").flatness().status == "flat"


def test_the_derivation_rechecks():
    head = ga.TransportHead(EYE, EYE, EYE, CONTEXT[:2], transport="rope")
    derivation = ga.output_manifold(head, "u v", directions=EYE[:2]).derivation()
    assert {reading.holds for reading in recheck(derivation)} == {True}


def test_the_example_spec_runs_through_every_command(tmp_path):
    turns = on_the_grid(frequencies=[[np.pi / 2, np.pi]], coupling=[0.5])
    expected = variants.oracle_curvature(by_definition(turns), POINT)
    assert variants.reported_curvature(SPEC, "0.5,-0.25") == pytest.approx(expected, rel=1e-9)
    variants.assert_derives_and_plots(SPEC, tmp_path, "A PaTESO head")


def write_spec(folder, generator, frames):
    np.savez(folder / "head.npz", eye=EYE, context=CONTEXT, frames=frames)
    for name, array in (("generator", generator), ("grid", GRID), ("gate", GATE)):
        np.savetxt(folder / f"{name}.csv", array, fmt="%g", delimiter=",")
    table = dict.fromkeys(("W_Q", "W_K", "W_V"), "head.npz:eye") | {"transport": "sandwich"}
    table |= {"context": "head.npz:context", "frames": "head.npz:frames", "generator": "generator.csv"}
    table |= {"positions": "grid.csv", "metric_gate": "gate.csv"}
    lines = ['coordinates = "u v"', f"directions = {EYE[:2].tolist()}", "[transport]"]
    (folder / "head.toml").write_text("\n".join([*lines, *(f'{key} = "{x}"' for key, x in table.items())]))
    return folder / "head.toml"


def test_a_spec_reads_frames_and_generators_from_files(tmp_path):
    expected = variants.oracle_curvature(by_definition(CASES["sandwich"][1], FRAMES, GATE), POINT)
    found = variants.reported_curvature(write_spec(tmp_path, SKEW, FRAMES), "0.5,-0.25")
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("generator", "frames", "message"),
    [(abs(SKEW), FRAMES, "generator is not skew"), (SKEW, FRAMES * [1, 1, 1, 0], "frames[0] is singular")],
)
def test_a_bad_generator_or_frame_in_a_spec_is_named(tmp_path, generator, frames, message):
    result = variants.run("curvature", write_spec(tmp_path, generator, frames))
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
