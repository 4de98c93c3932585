import io
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from geomattn.cli.spec.array_files import load_array, names_a_file
from geomattn.errors import GeomattnError

MATRIX = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "keys.npy", MATRIX)
    np.savez_compressed(tmp_path / "both.npz", keys=MATRIX, values=-MATRIX)
    np.savez(tmp_path / "one.npz", MATRIX)
    np.save(tmp_path / "words.npy", np.array(["a"]))
    save_file(
        {"h.0.keys": MATRIX, "tiny": np.ones(2, ml_dtypes.float8_e4m3fn)}, tmp_path / "model.safetensors"
    )
    (tmp_path / "row.csv").write_text("1,2,3")
    (tmp_path / "folder.npy").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    "reference", ["data/keys.npy", "data\\keys.npy", "both.npz:keys", "one.npz", "model.safetensors:h.0.keys"]
)
def test_references(folder, reference):
    assert names_a_file(reference)
    assert np.array_equal(load_array(reference, folder, field="keys"), MATRIX)


def test_one_row_of_text_is_a_vector_only_on_request(folder):
    assert load_array("row.csv", folder, field="gate").shape == (1, 3)
    assert load_array("row.csv", folder, field="origin", vector=True).shape == (3,)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("data/key.npy", "no file .* Did you mean 'keys.npy'"),
        ("nowhere/keys.csv", "no file"),
        ("both.npz:key", "Did you mean 'keys'"),
        ("both.npz", "both.npz:NAME.*keys, values"),
        ("row.csv:keys", "only an .npz"),
        ("words.npy", "type <U1"),
        ("folder.npy", "not a regular file"),
        ("weights.pt", "Save the array as"),
        ("pytorch_model.bin:keys[0]", "Save the array as"),
        ("model.safetensors:h.0.key[0]", "Did you mean 'h.0.keys'"),
        ("model.safetensors:tiny", "quantised entries of type F8"),
        ("both.npz:keys[3]", r"shape \(3, 2\).*entry 3 of 3"),
        ("both.npz:keys[:, 0:3]", "0:3 on an axis of 2 entries"),
        ("both.npz:keys[1:1]", "selects nothing"),
        ("both.npz:keys[::0]", "selects nothing"),
        ("both.npz:keys[0, 0, 0]", "too many indices"),
        ("both.npz:keys[]", "is not a slice"),
        ("both.npz:keys[2*0]", "is not a slice"),
        ("data/keys.npy[0][1]", "is not a slice"),
        ("data/keys.npy[:2", "is not a slice"),
    ],
)
def test_bad_references(folder, reference, cause):
    with pytest.raises(GeomattnError, match=f"^keys: .*{cause}"):
        load_array(reference, folder, field="keys")


CUBE = np.arange(60.0).reshape(3, 4, 5)
ENDS, STEPS = st.none() | st.integers(-3, 3), st.sampled_from([None, 1, 2, 3, -1, -2])
INDICES = st.lists(st.integers(-3, 2) | st.builds(slice, ENDS, ENDS, STEPS), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubes")
    np.save(folder / "cube.npy", np.asfortranarray(CUBE))
    np.savez(folder / "cube.npz", w=CUBE)
    save_file({"w": CUBE.astype(ml_dtypes.bfloat16)}, folder / "cube.safetensors")
    return folder


def written(entry):
    if isinstance(entry, slice):
        return ":".join("" if end is None else str(end) for end in (entry.start, entry.stop, entry.step))
    return "..." if entry is ... else str(entry)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(INDICES, st.none() | st.integers(0, 3), st.sampled_from(["", ".T"]))
def test_a_slice_is_numpys_in_every_format(cubes, index, ellipsis, transpose):
    if ellipsis is not None:
        index = [*index[:ellipsis], ..., *index[ellipsis:]]
    expected = CUBE[tuple(index)].T if transpose else CUBE[tuple(index)]
    for array in ("cube.npy", "cube.npz:w", "cube.npz", "cube.safetensors:w"):
        reference = f"{array}[{', '.join(map(written, index))}]{transpose}"
        assert names_a_file(reference)
        if expected.size:
            assert np.array_equal(load_array(reference, cubes, field="keys"), expected)
        else:
            with pytest.raises(GeomattnError, match="selects nothing"):
                load_array(reference, cubes, field="keys")


def test_text_is_sliced_before_it_becomes_a_vector(folder):
    assert load_array("row.csv[:, 1:].T", folder, field="gate").tolist() == [[2], [3]]
    assert load_array("row.csv[:, 1:]", folder, field="origin", vector=True).tolist() == [2, 3]


def test_a_name_that_looks_like_a_slice_is_a_name(tmp_path):
    np.savez(tmp_path / "a.npz", **{"w": MATRIX, "w.T": -MATRIX, "w[0]": 2 * MATRIX})
    assert np.array_equal(load_array("a.npz:w.T", tmp_path, field="keys"), -MATRIX)
    assert np.array_equal(load_array("a.npz:w[0]", tmp_path, field="keys"), 2 * MATRIX)
    assert np.array_equal(load_array("a.npz:w[0][1]", tmp_path, field="keys"), 2 * MATRIX[1])


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_a_number_and_an_empty_array_keep_their_shapes(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.ones(shape))
    save_file({"w": np.ones(shape)}, tmp_path / "a.safetensors")
    for name in ("a.npy", "a.safetensors"):
        assert np.array_equal(load_array(name, tmp_path, field="scale"), np.ones(shape))


def test_the_limit_is_on_the_slice(tmp_path):
    large = np.zeros((2**12 + 1, 2**12), np.int8)
    large[-1, :2] = 3, 4
    np.save(tmp_path / "large.npy", large)
    save_file({"w": large}, tmp_path / "large.safetensors")
    for name in ("large.npy", "large.safetensors"):
        assert load_array(f"{name}[-1, :2]", tmp_path, field="keys").tolist() == [3, 4]
        with pytest.raises(GeomattnError, match=r"limit.*Take a slice"):
            load_array(name, tmp_path, field="keys")


def test_without_safetensors_it_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(GeomattnError, match="'safetensors' extra"):
        load_array("model.safetensors:h.0.keys", folder, field="keys")


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.save(tmp_path / "trap.npy", np.array([Trap()]))
    with pytest.raises(GeomattnError, match="pickled"):
        load_array("trap.npy", tmp_path, field="keys")
    assert not (tmp_path / "sprung").exists()


def test_a_huge_declared_shape_is_refused_before_allocation(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 2}
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("keys.npy", header.getvalue())
    with pytest.raises(GeomattnError, match="limit"):
        load_array("huge.npz:keys", tmp_path, field="keys")


@pytest.mark.parametrize(
    ("name", "array"), [("data/keys.npy", ""), ("both.npz", ":keys"), ("model.safetensors", ":h.0.keys")]
)
def test_damaged_files_give_only_our_error(folder, name, array):
    whole, refused = (folder / name).read_bytes(), 0
    for i in range(0, len(whole), 2):
        for content in (whole[:i], whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :]):
            (folder / name).write_bytes(content)
            try:
                load_array(name + array, folder, field="keys")
            except GeomattnError:
                refused += 1
    assert refused >= len(whole) // 2
