"""The other readings of the metric gate and of the Möbius layer, against plain NumPy."""

import itertools

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import expit, softmax

import geomattn as ga
from geomattn.cli.spec import load_spec

PARTS = [list(x) for n in (1, 2, 3) for x in itertools.combinations(("scores", "values", "output"), n)]
TURN = np.array([[0, 1], [-1, 0]])


def transport_forward(tokens, weights, bias, w, parts, visible):
    q, k, v = (tokens @ matrix for matrix in weights)
    on_scores, on_values, on_output = (
        expit(tokens @ w) if part in parts else np.ones(len(tokens))
        for part in ("scores", "values", "output")
    )
    places = range(len(tokens))
    scores = np.array([[q[m] @ expm((m - n) * TURN) @ k[n] for n in places] for m in places]) / np.sqrt(2)
    a = softmax(np.where(visible, np.outer(on_scores, on_scores) * scores, -np.inf), axis=-1)
    return np.einsum("m,mn,n,ne->me", on_output, a, on_values, v + bias)


@pytest.mark.parametrize("mask", [[True] * 4, [True, False, True, False]])
@pytest.mark.parametrize("parts", PARTS, ids="+".join)
def test_the_metric_gate_multiplies_the_parts_that_it_is_on(parts, mask):
    rng = np.random.default_rng(0)
    tokens, w, bias, gate = (rng.normal(size=shape) for shape in ((4, 3), 3, 5, (5, 3)))
    weights = [rng.normal(size=(3, size)) for size in (2, 2, 5)]
    options = {"b_V": bias, "generator": TURN, "mask": mask, "norm": ga.RMSNorm(eps=0), "gate": gate}
    head = ga.TransportHead(*weights, tokens[:-1], metric_gate=w, metric_gate_on=parts, **options)
    normed = tokens / np.sqrt((tokens**2).mean(axis=-1, keepdims=True))
    expected = transport_forward(normed, weights, bias, w, parts, mask) * expit(normed @ gate.T)
    np.testing.assert_allclose(head.forward([tokens, tokens]), [expected, expected])
    np.testing.assert_allclose(head(tokens[-1]), expected[-1])
    np.testing.assert_allclose(head(tokens)[-1], expected[-1])
    manifold = ga.output_manifold(head, "u v w")
    np.testing.assert_allclose(manifold.lambdify("output")(tokens[-1]), expected[-1])


def mobius_forward(rho, coefficients, keys, values, score, conjugate, output):
    a, b, c, d = coefficients
    scores = (a * rho + b) / (c * rho + d) @ (keys.conj() if conjugate else keys).T / np.sqrt(rho.shape[-1])
    real, imag, modulus = (softmax(part, axis=-1) for part in (scores.real, scores.imag, abs(scores)))
    y = {"real": real, "modulus": modulus, "separate": real + 1j * imag}[score] @ values
    return y.real + y.imag if output == "sum" else np.hstack([y.real, y.imag])


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(("conjugate", "output"), [(True, "concatenate"), (False, "sum"), (True, "sum")])
@pytest.mark.parametrize("score", ["real", "modulus", "separate"])
def test_a_mobius_head_conjugates_and_adds(score, conjugate, output, fixed):
    rng = np.random.default_rng(1)
    rho, coefficients, (w, w_value), keys, values = (
        rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in ((4, 2), (4, 2), (2, 2), (5, 2), (5, 3))
    )
    source = {"keys": keys, "values": values}
    if not fixed:
        source = {"context": rho[:-1], "key_weights": w, "value_weights": w_value}
        keys, values = w * rho, w_value * rho
    rows = np.hstack([rho.real, rho.imag])
    ungated = mobius_forward(rho, coefficients, keys, values, score, conjugate, output)
    gate = rng.normal(size=(ungated.shape[-1], 4))
    expected = ungated * expit(rows @ gate.T)
    head = ga.MobiusHead(*coefficients, **source, score=score, conjugate=conjugate, output=output, gate=gate)
    np.testing.assert_allclose(head.forward(rho.real, rho.imag), expected)
    np.testing.assert_allclose(head(rows[-1]), expected[-1])
    np.testing.assert_allclose(head(rows)[-1], expected[-1])
    np.testing.assert_allclose(ga.output_manifold(head, "s t u v").lambdify("output")(rows[-1]), expected[-1])


@pytest.mark.parametrize(
    ("head", "inputs"),
    [
        *(
            (
                ga.MobiusHead(
                    2, "i", 1, 3, keys=[[0], [1], ["i"]], values=np.eye(3, 6), score=x, output="sum"
                ),
                2,
            )
            for x in ("real", "separate")
        ),
        *(
            (
                ga.TransportHead(
                    *[np.eye(4)] * 3,
                    [[0, 0, 1, 0], [1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 1, 0]],
                    mask=[True] * 4 + [False],
                    metric_gate=[1, 2, 0, 1],
                    metric_gate_on=parts,
                ),
                4,
            )
            for parts in PARTS
        ),
    ],
)
def test_the_bounds_that_verdicts_trust_still_hold(head, inputs):
    points = np.random.default_rng(2).normal(size=(30, inputs))
    outputs, step = head(points), 1e-5 * np.eye(inputs)
    jacobian = (head(points[0] + step) - head(points[0] - step)) / 2e-5
    assert head.hull_bound({}) >= np.linalg.matrix_rank(outputs - outputs[0], tol=1e-8)
    assert head.rank_bound({}) >= np.linalg.matrix_rank(jacobian, tol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric_gate_on": "values"}, "there is no metric_gate"),
        ({"metric_gate": [1], "metric_gate_on": "outputs"}, "Did you mean 'output'"),
        ({"metric_gate": [1], "metric_gate_on": []}, r"got \[\]. Choose from: scores, values, output"),
        ({"metric_gate": [1], "metric_gate_on": ["values", 3]}, "got 3"),
        ({"metric_gate": [1], "metric_gate_on": ["values", "values"]}, "names a part twice"),
    ],
)
def test_a_bad_reading_of_the_metric_gate_is_refused(options, message):
    with pytest.raises(ga.GeomattnError, match=message):
        ga.TransportHead([[1]], [[1]], [[1]], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conjugate": "false"}, "True or False"),
        ({"output": "add"}, "Choose from: concatenate, sum"),
        ({"output": "sum", "gate": np.eye(2)}, r"must be \(1, 2\)"),
    ],
)
def test_a_bad_reading_of_the_mobius_layer_is_refused(options, message):
    with pytest.raises(ga.GeomattnError, match=message):
        ga.MobiusHead(2, "i", 1, 3, **options)


def test_spec_files_take_the_readings(tmp_path):
    def output(table, point):
        path = tmp_path / "spec.toml"
        path.write_text(f'coordinates = ["u", "v"]\n{table}')
        return load_spec(path).manifold.lambdify("output")(point)

    eye, tokens = [[1, 0], [0, 1]], np.array([[1, 2], [0.3, -0.2]])
    found = output(
        f"[transport]\nW_Q = {eye}\nW_K = {eye}\nW_V = {eye}\ncontext = [[1, 2]]\n"
        f'generator = {TURN.tolist()}\nmetric_gate = [1, -1]\nmetric_gate_on = ["values", "output"]',
        tokens[-1],
    )
    expected = transport_forward(tokens, [eye] * 3, 0, [1, -1], ["values", "output"], True)
    np.testing.assert_allclose(found, expected[-1])
    found = output(
        '[mobius]\na = 2\nb = "i"\nc = 1\nd = 3\ncontext = [["1+2i"]]\nconjugate = true\noutput = "sum"',
        tokens[-1],
    )
    rho = tokens @ [[1], [1j]]
    np.testing.assert_allclose(found, mobius_forward(rho, (2, 1j, 1, 3), rho, rho, "real", True, "sum")[-1])
