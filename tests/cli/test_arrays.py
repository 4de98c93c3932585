import io
import zipfile

import numpy as np
import pytest

from geomattn.cli.arrays import load_array, names_a_file
from geomattn.errors import GeomattnError

MATRIX = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "keys.npy", MATRIX)
    np.savez_compressed(tmp_path / "both.npz", keys=MATRIX, values=-MATRIX)
    np.savez(tmp_path / "one.npz", MATRIX)
    np.save(tmp_path / "words.npy", np.array(["a"]))
    (tmp_path / "row.csv").write_text("1,2,3")
    (tmp_path / "folder.npy").mkdir()
    return tmp_path


@pytest.mark.parametrize("reference", ["data/keys.npy", "data\\keys.npy", "both.npz:keys", "one.npz"])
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
    ],
)
def test_bad_references(folder, reference, cause):
    with pytest.raises(GeomattnError, match=f"^keys: .*{cause}"):
        load_array(reference, folder, field="keys")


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


@pytest.mark.parametrize(("name", "array"), [("data/keys.npy", ""), ("both.npz", ":keys")])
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
