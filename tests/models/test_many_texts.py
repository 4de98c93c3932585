import copy
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from tokenizers import pre_tokenizers

from geomattn.errors import GeomattnError
from geomattn.models import corpus_run, load_scan, profile, scan, scan_texts
from tests.models.zoo import TEXT, random_directions, save_small, small_pair

TEXTS = [TEXT, "a dog ran far away", "the dog sat on it", "it ran from the cat and sat", TEXT]


def assert_scanned(paths, **options):
    pair = small_pair("afmoe")
    assert len(paths) == len(TEXTS)
    for path, text in zip(paths, TEXTS):
        np.testing.assert_allclose(
            load_scan(path).curvature, scan(pair, text, **options).curvature, rtol=1e-8
        )


class Interrupted(Executor):
    """Runs each task at once, and is interrupted after ``limit`` of them."""

    def __init__(self, limit, failure=KeyboardInterrupt):
        self.limit, self.failure, self.texts = limit, failure, []

    def submit(self, function, text):
        future = Future()
        if len(self.texts) < self.limit:
            self.texts.append(text)
            future.set_result(function(text))
        else:
            future.set_exception(self.failure())
        return future


def test_threads_share_one_loaded_model(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_run, "_IN_FLIGHT", 3)
    options = {"layers": [1], "directions": random_directions(3), "projected": False}
    with ThreadPoolExecutor(3) as threads:
        paths = scan_texts(
            small_pair("afmoe"), iter(TEXTS), tmp_path, executor=threads, format="csv", **options
        )
    assert_scanned(paths, **options)


def test_a_local_dask_cluster(tmp_path):
    model = save_small("afmoe", tmp_path / "model")
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(**settings, local_directory=str(tmp_path)) as cluster, Client(cluster) as client:
        paths = scan_texts(model, TEXTS, tmp_path / "run", executor=client.get_executor())
        with pytest.raises(GeomattnError, match="get_executor"):
            scan_texts(model, TEXTS, tmp_path / "run", executor=client)
    assert_scanned(paths)


@pytest.mark.parametrize(("failure", "raised"), [(KeyboardInterrupt,) * 2, (BrokenExecutor, GeomattnError)])
def test_an_interrupted_run_keeps_its_results_and_resumes(failure, raised, tmp_path):
    with pytest.raises(raised):
        scan_texts(small_pair("afmoe"), TEXTS[:4], tmp_path, executor=Interrupted(2, failure))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["000000.npz", "000001.npz", "run.json"]
    rest = Interrupted(99)
    assert_scanned(scan_texts(small_pair("afmoe"), TEXTS, tmp_path, executor=rest))
    assert rest.texts == TEXTS[2:]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": 0}, r"other settings \(layers\)"),
        ({"directions": random_directions()}, r"\(directions\)"),
        ({"projected": False}, r"\(projected\)"),
        ({"seed": 1}, r"\(model\)"),
        ({"texts": TEXTS[1:]}, "another text"),
    ],
)
def test_another_run_is_not_mixed_in(changes, message, tmp_path):
    (path,) = scan_texts(small_pair("gpt2"), TEXTS[:1], tmp_path)
    before, arguments = path.read_bytes(), {"texts": TEXTS} | changes
    with pytest.raises(GeomattnError, match=message):
        scan_texts(small_pair("gpt2", seed=arguments.pop("seed", 0)), folder=tmp_path, **arguments)
    assert path.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": TEXT}, "list of strings"),
        ({"texts": []}, "empty"),
        ({"texts": [TEXT, "cat " * 40, ""]}, r"text 1 .*too long.*\[2\]"),
        ({"texts": TEXTS, "format": "cvs"}, "no format"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(GeomattnError, match=message):
        scan_texts(small_pair("gpt2"), folder=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "run",
    [scan_texts, lambda model, texts, folder: profile(model, texts, folder=folder, slices=1, dimension=2)],
    ids=["scans", "profile"],
)
def test_the_same_weights_with_another_configuration_are_not_mixed_in(run, tmp_path):
    run(small_pair("mistral"), TEXTS[:1], tmp_path / "run")
    with pytest.raises(GeomattnError, match=r"another configuration \(sliding_window\)"):
        run(small_pair("mistral", sliding_window=2), TEXTS[:2], tmp_path / "run")
    run(save_small("mistral", tmp_path / "model"), TEXTS[:2], tmp_path / "run")


def test_another_tokenizer_is_not_mixed_in(tmp_path):
    model, tokenizer = small_pair("gpt2")
    scan_texts((model, tokenizer), ["the cat sat on a mat."], tmp_path)
    other = copy.deepcopy(tokenizer)
    other.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    with pytest.raises(GeomattnError, match="other tokens"):
        scan_texts((model, other), ["the cat sat on a mat."], tmp_path)
