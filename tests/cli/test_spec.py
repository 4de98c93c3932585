import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

import geomattn as ga
from geomattn.attention.mobius import MobiusHead
from geomattn.attention.transport import TransportHead
from geomattn.cli.spec import load_spec
from geomattn.errors import GeomattnError

SPECS = Path(__file__).parents[2] / "examples" / "specs"
GATED3 = (SPECS / "gated3.toml").read_text()
GATED3_AT_POINT = -2.9759104295553593
HEAD = {"keys": [[0, 0], [1, 0], [0, 1]], "values": [[1, 0, 2], [0, 1, 1], [2, 1, 0]], "scale": 1}
GATED = HEAD | {"gate": [[1, 0], [0, 1], [1, -1]]}
SADDLE = {"coordinates": "u v", "map": ["u", "v", "a*u*v"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("specs")


@pytest.fixture(scope="module")
def load(folder):
    def load(content):
        path = folder / "case.spec"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return load_spec(path)

    return load


def curvature(spec, point=(0.3, -0.2)):
    return spec.manifold.lambdify("scalar_curvature", parameters=spec.parameters)(point)


@pytest.mark.parametrize(
    "content",
    [
        GATED3,
        GATED3.replace("[head]", "Version = 1\n[HEAD]").replace("keys", "Keys").replace("-1", "−1"),
        GATED3.replace("scale = 1", "scale = 3/3").replace('["u", "v"]', "2"),
        {"coordinates": "α, β", "head": GATED | {"mask": None}},
    ],
)
def test_spellings_of_one_head(load, content):
    assert curvature(load(content)) == pytest.approx(GATED3_AT_POINT, rel=1e-9)


def test_arrays_come_from_files_beside_the_spec(load, folder):
    np.save(folder / "keys.npy", HEAD["keys"])
    np.savez(folder / "head.npz", values=HEAD["values"], other=[0])
    (folder / "gate.csv").write_text("u;v\r\n2/2;0\r\n0;1,0\r\n1;−1\r\n", encoding="utf-16")
    (folder / "origin.csv").write_text("0.3\n-0.2\n")
    head = {"keys": "keys.npy", "values": "head.npz:values", "gate": "gate.csv", "scale": 1}
    spec = load({"coordinates": "u v", "origin": "origin.csv", "head": head})
    assert curvature(spec, (0, 0)) == pytest.approx(GATED3_AT_POINT, rel=1e-9)


def test_a_head_is_cut_from_one_stored_matrix(load, folder):
    fused = np.hstack([HEAD["keys"], HEAD["values"], GATED["gate"]]).astype(np.float32)
    save_file({"attn.weight": fused.T.copy()}, folder / "model.safetensors")
    rows = {"keys": ":2", "values": "2:5", "gate": "−2:"}
    head = {key: f"model.safetensors:attn.weight[{part}].T" for key, part in rows.items()} | {"scale": 1}
    assert curvature(load({"coordinates": "u v", "head": head})) == pytest.approx(GATED3_AT_POINT, rel=1e-9)


EYE = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
SKEW = [[0, -1, 0], [1, 0, 0], [0, 0, 0]]
LAYER = {"W_Q": EYE, "W_K": EYE, "W_V": [[1, 0, 2], [0, 1, 1], [2, 1, 0]], "context": [[1, 0, 2], [0, 3, 1]]}


@pytest.mark.parametrize(
    ("name", "table", "layer", "size"),
    [
        ("self_attention", LAYER | {"norm": "LayerNorm"}, ga.SelfAttention(**LAYER, norm=ga.LayerNorm()), 3),
        (
            "self_attention",
            LAYER | {"norm": {"kind": "rms_norm", "eps": 0.5}},
            ga.SelfAttention(**LAYER, norm=ga.RMSNorm(eps=0.5)),
            3,
        ),
        (
            "transport",
            LAYER | {"generator": SKEW, "positions": "positions.csv"},
            TransportHead(*LAYER.values(), generator=SKEW, positions=[0, 2, 5]),
            3,
        ),
        (
            "mobius",
            {"a": 2, "b": "i", "c": 1, "d": 3, "context": [[1], ["i"]], "score": "modulus"},
            MobiusHead(2, 1j, 1, 3, context=[[1], [1j]], score="modulus"),
            2,
        ),
    ],
)
def test_each_table_makes_its_layer(load, folder, name, table, layer, size):
    (folder / "positions.csv").write_text("0,2,5")
    point = [0.3, -0.2, 0.5][:size]
    manifold = load({"coordinates": size, name: table}).manifold
    assert manifold.lambdify("output")(point) == pytest.approx(layer(point))


def test_covariance_and_weight_geometry(load):
    spec = load({"coordinates": "u v", "head": GATED, "covariance": [[1, 0, 0], [0, 4, 0], [0, 0, "3^2"]]})
    assert curvature(spec, (0, 0)) == pytest.approx(-1.0063239098207659, rel=1e-9)
    assert curvature(load({"coordinates": "u v", "head": HEAD, "geometry": "Weights"})) == pytest.approx(0.5)


def test_title_parameters_and_domain():
    spec = load_spec(SPECS / "sphere.toml")
    assert (spec.title, spec.parameters) == ("Sphere of radius r", {"r": 2})
    assert list(spec.manifold.domain.values()) == [(0, sympy.pi)]
    assert spec.manifold.scalar_curvature == 2 / spec.manifold.parameters[0] ** 2
    assert load_spec(str(SPECS / "gated3.toml")).title == "gated3"


def test_numbers_are_exact(load):
    spec = load(
        'coordinates = "u"\nmap = ["a*λ*u"]\n[parameters]\na = 0.1\n"λ" = 1/3\n[domain]\nu = [-inf, 0.1]'
    )
    assert spec.parameters == {"a": sympy.Rational(1, 10), "lambda": sympy.Rational(1, 3)}
    assert list(spec.manifold.domain.values()) == [(-sympy.oo, sympy.Rational(1, 10))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "coordinates are missing"),
        ({"coordinates": "u v"}, "exactly one of map, metric, head"),
        (SADDLE | {"head": HEAD}, "got map and head"),
        (SADDLE | {"covarience": 1}, "Did you mean 'covariance'?"),
        (SADDLE | {"version": 2, "novelty": 1}, "Upgrade geomattn"),
        (SADDLE | {"version": "one"}, "version: expected 1"),
        (SADDLE | {"coordinates": 10**9}, "limit of 256"),
        (SADDLE | {"geometry": "weights"}, "needs attention weights"),
        (SADDLE | {"geometry": "weight"}, "Did you mean 'weights'?"),
        (SADDLE | {"parameters": {"A": 1}}, "Did you mean 'a'?"),
        (SADDLE | {"parameters": {"u": 1}}, "u is a coordinate"),
        (SADDLE | {"parameters": {"a": "b"}}, "expected a number"),
        (SADDLE | {"parameters": {"a": float("nan")}}, "finite"),
        (SADDLE | {"map": ["U", "v", "U*v"]}, "'U', which only resembles the coordinate 'u'"),
        ({"coordinates": "x1 x2", "metric": [[1, 0], [0, "x_1"]]}, "only resembles the coordinate 'x1'"),
        ({"coordinates": "x y", "map": ["\u0445", "y"]}, "'\\u0445', which only resembles"),
        (SADDLE | {"map": ["x", "y", "x*y"]}, "use x, y, and none of the coordinates u, v"),
        ({"coordinates": "u v"} | HEAD, "Add a line [head]"),
        (GATED3.replace("[0, 1]]", "[0, nan]]"), "head.keys[2][1]: expected a finite number"),
        (SADDLE | {"map": [1] * 400_000}, "300,000 entries"),
        (SADDLE | {"domain": {"u": [0]}}, "[low, high]"),
        (SADDLE | {"domain": {"w": [0, 1]}}, "'w'"),
        (SADDLE | {"map": ["u", "v", "a(u + v)"], "parameters": {"a": 1}}, "map[2]: cannot read"),
        ({"coordinates": "u", "metric": [[1]], "covariance": 2}, "covariance has no meaning with a metric"),
        ({"coordinates": "u v", "metric": [[1, "u"], [0, 1]]}, "symmetric"),
        ({"coordinates": "u v", "head": HEAD, "geometry": "weights", "covariance": 2}, "no meaning"),
        (
            {"coordinates": "u v", "head": HEAD | {"gates": 1}},
            "[head]: unknown key 'gates'. Did you mean 'gate'?",
        ),
        ({"coordinates": "u v", "head": {"keys": [[1, 0]]}}, "[head] lacks values"),
        ({"coordinates": "u v", "head": HEAD | {"keys": "absent.npy"}}, "head.keys: there is no file"),
        ({"coordinates": "u v", "head": HEAD | {"keys": [[0, 0], [1, 0]]}}, "keys"),
        (GATED3.replace("scale = 1", "scale = nan"), "finite"),
        ({"coordinates": 3, "self_attention": LAYER | {"norm": "batch"}}, "one of layer_norm, rms_norm"),
        (GATED3 + "origin = [1, 1]", "Move it above the first [table]"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, content, cause):
    with pytest.raises(GeomattnError, match=rf"case\.spec.*{re.escape(cause)}"):
        load(content)


@pytest.mark.parametrize(("formula", "advice"), [("uv", r"u\*v"), ("e^u", r"exp\(x\)")])
def test_likely_slips_get_a_warning(load, formula, advice):
    with pytest.warns(UserWarning, match=advice):
        load(SADDLE | {"map": ["u", "v", formula]})


@pytest.mark.parametrize(
    "content",
    [SADDLE | {"covariance": "NA"}, {"coordinates": "u v", "head": HEAD | {"scale": "n/a"}}],
    ids=["formula", "table"],
)
def test_a_word_for_a_missing_value_gets_a_warning_unless_it_is_declared(load, content):
    with pytest.warns(UserWarning, match="not as a missing value"):
        names = load(content).manifold.parameters
    with warnings.catch_warnings(action="error"):
        load(content | {"parameters": {name.name: 2 for name in names}})


@pytest.mark.filterwarnings("error")
def test_declared_names_are_no_slips(load):
    spec = load(
        SADDLE | {"map": ["U", "v", "uv*e^v"], "parameters": {"U": 1, "e": 2}, "domain": {"uv": [0, 1]}}
    )
    assert list(map(str, spec.manifold.parameters)) == ["U", "e", "uv"]
    assert load({"coordinates": "r t", "metric": [["R^2", 0], [0, "r"]]}).manifold.dimension == 2


LEAVES = st.sampled_from(
    [0, 1, -2, 0.5, 10**30, float("inf"), True, None, "", "u", "a", "1/3", "(", "x.npy", "u v"]
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("uab"), inner, max_size=2),
)
TOP_KEYS = "version title coordinates map metric head geometry covariance origin directions domain parameters"
HEAD_KEYS = "keys values scale metric mask gate gate_bias gate_strength"
VALID = [SADDLE, {"coordinates": "u v", "head": GATED}, {"coordinates": "u v", "metric": [[1, 0], [0, "u"]]}]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.builds(
        lambda spec, k, v: spec | {k: v}, st.sampled_from(VALID), st.sampled_from(TOP_KEYS.split()), VALUES
    )
    | st.builds(lambda k, v: VALID[1] | {"head": GATED | {k: v}}, st.sampled_from(HEAD_KEYS.split()), VALUES)
    | st.builds(
        lambda i, n, text: GATED3[:i] + text + GATED3[i + n :],
        st.integers(0, len(GATED3)),
        st.integers(0, 3),
        st.text(max_size=3),
    )
)
def test_any_spec_gives_a_manifold_or_our_error(load, content):
    try:
        spec = load(content)
    except GeomattnError as error:
        assert "case.spec" in str(error)
    else:
        assert spec.manifold.dimension >= 1
