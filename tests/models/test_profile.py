import json
import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas
import pytest
import torch
import transformers
from scipy import stats
from torch.func import jacfwd, jacrev

from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.models import corpus_run, load_profile, profile
from geomattn.models.slices import random_slice
from tests.models.zoo import WIDTH, save_small, small_pair

pytestmark = pytest.mark.models

TEXTS = ["the cat sat", "a dog ran far", "it ran away", "the dog sat on it"]
SMALL = {"dimension": 3, "slices": 2, "layers": 0}


@pytest.fixture(scope="module")
def pair():
    return small_pair("gpt2")


@pytest.fixture(scope="module")
def found(pair):
    return profile(pair, TEXTS, **SMALL)


def assert_same(first, second):
    for name in ("value", "low", "high", "undefined", "texts", "entries"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@torch.no_grad()
def ratios_by_autodiff(model, ids, directions):
    """R/‖II‖² of each head of GPT-2's first layer at the last token, from the inverse metric."""
    body = model.transformer
    inputs = (body.wte.weight[ids].double() + body.wpe.weight[: len(ids)].double()).detach()
    weights = {name: value.double() for name, value in body.h[0].state_dict().items()}

    def written(point):
        x = torch.cat([inputs[:-1], inputs[-1:] + point @ directions])
        x = (x - x.mean(1, keepdim=True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
        x = (x * weights["ln_1.weight"] + weights["ln_1.bias"]) @ weights["attn.c_attn.weight"]
        q, k, v = (x + weights["attn.c_attn.bias"]).reshape(-1, 3, 3, 8).unbind(1)
        pattern = (torch.einsum("hd,shd->hs", q[-1], k) / 8**0.5).softmax(1)
        return torch.einsum("hs,shd,hde->he", pattern, v, weights["attn.c_proj.weight"].reshape(3, 8, -1))

    origin = inputs.new_zeros(len(directions))
    jacobian, hessian = jacrev(written)(origin), jacfwd(jacfwd(written))(origin)
    inverse = torch.linalg.inv(jacobian.mT @ jacobian)
    form = hessian - torch.einsum("hef,hfab->heab", jacobian @ inverse @ jacobian.mT, hessian)
    shape = inverse[:, None] @ form
    trace, size = torch.einsum("heaa->he", shape), torch.einsum("heab,heba->h", shape, shape)
    return (trace.square().sum(1) / size - 1).numpy()


def test_against_autodiff(pair, found):
    model, tokenizer = pair
    of_texts = []
    for number, text in enumerate(TEXTS):
        ids = tokenizer(text)["input_ids"]
        planes = [torch.from_numpy(random_slice([0, number], 0, n, 3, WIDTH)) for n in range(2)]
        ends = range(2, len(ids) + 1)
        of_texts.append(np.mean([ratios_by_autodiff(model, ids[:end], p) for end in ends for p in planes], 0))
    np.testing.assert_allclose(found.value[0], np.mean(of_texts, 0), rtol=1e-8)
    interval = np.clip(stats.ttest_1samp(of_texts, 0).confidence_interval(), -1, 2)
    np.testing.assert_allclose([found.low[0], found.high[0]], interval, rtol=1e-7)
    assert (found.entries, found.undefined.sum(), found.texts) == (22, 0, 4)


@pytest.mark.parametrize(("values", "output"), [(64, 1), (1, 1 / 1024)])
def test_the_value_has_no_units(values, output, found):
    model, tokenizer = small_pair("gpt2")
    attention = model.transformer.h[0].attn
    with torch.no_grad():
        attention.c_attn.weight[:, 2 * WIDTH :] *= values
        attention.c_attn.bias[2 * WIDTH :] *= values
        attention.c_proj.weight *= output
    np.testing.assert_allclose(profile((model, tokenizer), TEXTS, **SMALL).value, found.value, rtol=1e-9)


def test_the_seed_picks_the_slices_and_other_layers_do_not(pair, found):
    assert not np.isclose(profile(pair, TEXTS, seed=1, **SMALL).value, found.value).any()
    both = profile(pair, TEXTS, **SMALL | {"layers": [1, 0]})
    np.testing.assert_allclose(both.value[1], found.value[0], rtol=1e-12)


def test_one_text_has_a_value_and_no_interval(pair):
    with pytest.warns(SingularPointWarning, match="1 of 2 texts have only one token"):
        one = profile(pair, [TEXTS[0], "cat"], **SMALL)
    assert np.isfinite(one.value).all() and np.isnan([one.low, one.high]).all()
    assert (one.texts_used == 1).all() and not one.compare(one).differs.any()


def test_a_pruned_head_is_counted_and_named(found):
    model, tokenizer = small_pair("gpt2")
    with torch.no_grad():
        model.transformer.h[0].attn.c_attn.weight[:, 2 * WIDTH : 2 * WIDTH + 8] = 0
        model.transformer.h[0].attn.c_proj.weight[8:13] = 0  # Head 1 keeps three outputs.
    with pytest.warns(SingularPointWarning, match=r"unreliable; fills the output.*0\.0, 0\.1\.$"):
        pruned = profile((model, tokenizer), TEXTS, **SMALL)
    assert pruned.reasons["degenerate or unreliable"].tolist() == [[22, 0, 0]]
    assert pruned.reasons["fills the output"].tolist() == [[0, 22, 0]]
    np.testing.assert_allclose(pruned.value[0], [np.nan, np.nan, found.value[0, 2]])


def test_small_heads_get_smaller_slices(pair):
    with pytest.warns(RuntimeWarning, match="4 dimensions and not 8: a head has 8 channels"):
        assert profile(pair, TEXTS[:1], layers=0, slices=1).dimension == 4


def test_token_ids_and_pixels(pair, found):
    assert_same(profile(pair[0], ({"input_ids": pair[1](t)["input_ids"]} for t in TEXTS), **SMALL), found)
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.ViTModel(transformers.ViTConfig(**sizes, image_size=4, patch_size=2))
    images = [{"pixel_values": x} for x in np.random.default_rng(0).normal(size=(3, 1, 3, 4, 4))]
    first, second = (profile(model, some, **SMALL) for some in (images[:2], images[1:]))
    assert first.entries == 16 and np.isfinite(first.low).all() and not first.compare(second).paired


def test_padding_is_left_out(pair, found):
    ids = [pair[1](text)["input_ids"] for text in TEXTS]
    padded = [{"input_ids": [*one, 0, 0], "attention_mask": [1] * len(one) + [0, 0]} for one in ids]
    result = profile(pair[0], padded, **SMALL)
    np.testing.assert_allclose(result.value, found.value, rtol=1e-9)
    assert result.entries == found.entries


def test_threads_give_the_same_bits(pair, found):
    with ThreadPoolExecutor(3) as threads:
        assert_same(profile(pair, iter(TEXTS), executor=threads, **SMALL), found)


class Remote(Executor):
    """Runs each task at once, pickled, in a worker that starts without the model."""

    def __init__(self):
        self.texts = []

    def submit(self, function, job):
        if not self.texts:
            corpus_run._MODEL_OF_RUN.clear()
        self.texts.append(job[1])
        (future := Future()).set_result(pickle.loads(pickle.dumps(function))(job))
        return future


def test_a_stream_is_read_a_little_ahead_and_resumes(pair, found, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_run, "_IN_FLIGHT", 2)

    def interrupted():
        yield from TEXTS[:3]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        profile(pair, interrupted(), folder=tmp_path, executor=Remote(), **SMALL)
    assert load_profile(tmp_path / "profile.json").texts == 2
    assert_same(profile(pair, iter(TEXTS), folder=tmp_path, executor=(rest := Remote()), **SMALL), found)
    assert_same(profile(pair, TEXTS, folder=tmp_path, executor=rest, **SMALL), found)
    assert rest.texts == TEXTS[2:]


def test_a_faulty_text_in_a_stream_loses_nothing(pair, found, tmp_path):
    with pytest.raises(GeomattnError, match=r"text 2 .*empty"):
        profile(pair, iter([*TEXTS[:2], " "]), folder=tmp_path, **SMALL)
    assert load_profile(tmp_path / "profile.json").texts == 2
    assert_same(profile(pair, TEXTS, folder=tmp_path, **SMALL), found)


def test_another_run_is_not_mixed_in(pair, tmp_path):
    arguments = {"model": pair, "texts": TEXTS[:2], "folder": tmp_path, **SMALL}
    profile(**arguments)
    before = (tmp_path / "profile.json").read_bytes()
    for changes, message in [
        *(({name: 1}, rf"other settings \({name}\)") for name in ("seed", "slices", "layers")),
        ({"dimension": 2}, r"\(dimension\)"),
        ({"model": small_pair("gpt2", seed=1)}, r"\(model\)"),
        ({"untrained": True}, r"\(model\)"),
        ({"texts": TEXTS[1::-1]}, "same tokens"),
        ({"texts": TEXTS[:1]}, "same tokens"),
    ]:
        with pytest.raises(GeomattnError, match=message):
            profile(**arguments | changes)
    assert (tmp_path / "profile.json").read_bytes() == before


def test_a_random_initialisation_is_the_same_in_every_worker(pair, tmp_path):
    folder, state = save_small("gpt2", tmp_path), torch.get_rng_state()
    untrained = profile(pair, TEXTS[:2], untrained=True, seed=3, **SMALL)
    assert torch.equal(torch.get_rng_state(), state) and untrained.model.endswith("(untrained)")
    assert_same(profile(folder, TEXTS[:2], untrained=True, seed=3, executor=Remote(), **SMALL), untrained)
    torch.manual_seed(3)
    assert_same(
        profile((transformers.GPT2Model(pair[0].config), pair[1]), TEXTS[:2], seed=3, **SMALL), untrained
    )


def test_a_comparison_with_its_frame_and_figure(found):
    other = profile(small_pair("gpt2", seed=1), TEXTS, **SMALL)
    other.model = r"$\notacommand$"
    compared = found.compare(other)
    frame, figure = compared.to_frame(), compared.plot()
    assert compared.paired and frame["head"].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(frame["difference"], (found.value - other.value)[0])
    assert compared.rank_correlation == pytest.approx(frame["first"].corr(frame["second"], "spearman"))
    figure.canvas.draw()
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_ydata(), other.value[0])
    np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), compared.difference)
    np.testing.assert_array_equal(found.plot().axes[0].images[0].get_array(), found.value)
    np.testing.assert_array_equal(found.to_frame()["high"], found.high[0])
    plt.close("all")


@pytest.mark.parametrize("changes", [{"dimension": 2}, {"layers": 1}])
def test_unlike_profiles_do_not_compare(changes, pair, found):
    with pytest.raises(GeomattnError, match=f"differ in their {next(iter(changes))}"):
        found.compare(profile(pair, TEXTS[:1], **SMALL | changes))


def test_saving(found, tmp_path):
    again = load_profile(path := found.save(tmp_path / "found.json"))
    assert_same(again, found)
    assert again.compare(found).paired and (again.model, again.layers) == (found.model, (0,))
    stored = json.loads(path.read_text())
    for content, message in [
        (json.dumps(stored | {"format_version": 2}), "format version 2"),
        (json.dumps(stored | {"layers": [0, 1]}), "do not fit"),
        (json.dumps(stored | {"dimension": "8"}), "whole number"),
        ('{"format_version": 1}', "not a saved profile"),
        ("[]", "not a saved profile"),
        (path.read_text()[:100], "damaged"),
    ]:
        path.write_text(content)
        with pytest.raises(GeomattnError, match=message):
            load_profile(path)
    with pytest.raises(GeomattnError, match=r"end in \.json"):
        found.save(tmp_path / "found.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": TEXTS[0]}, "in a list"),
        ({"texts": {"input_ids": [1, 2]}}, "in a list"),
        ({"texts": pandas.DataFrame({"text": TEXTS})}, "one column"),
        ({"texts": iter([])}, "empty"),
        ({"texts": [TEXTS[0], "cat " * 40, None]}, r"text 1 .*too long.*\[2\]"),
        ({"dimension": 8}, "from 2 to 7.*trivially flat"),
        ({"dimension": 1}, "at least 2"),
        ({"slices": 0}, "slices is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"layers": 2}, "out of range"),
        ({"executor": 2}, "Executor"),
        ({"revision": "step1"}, "revision"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, pair, tmp_path):
    with pytest.raises(GeomattnError, match=message):
        profile(pair, folder=tmp_path / "run", **{"texts": TEXTS, **SMALL} | arguments)
    assert not (tmp_path / "run").exists()
