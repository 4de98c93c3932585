import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geomattn.cli.spec.csv_matrix import read_csv
from geomattn.errors import GeomattnError

MATRIX = [[0.5, -1.25], [2, 0], [-3, 0.001]]
CLEAN = "0.5,-1.25\n2,0\n-3,1e-3\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "keys.csv"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_csv(path, ["x", "y"]).tolist()

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows code page": ("clé,µ\n" + CLEAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "  0.5  -1.25\n  2  0\n -3  1e-3",
    "decimal commas": "sep=;\n0,5;-1,25\n2;0\n-3;0,001\n",
    "quoted decimal commas": '"0,5","-1,25"\n2,0\n-3,"0,001"\n',
    "Unicode minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("0.5", "０．５"),
    "a very wide margin": "".join("," * 20_000 + line for line in CLEAN.splitlines(keepends=True)),
    "blank lines and comments": "# keys\n\n0.5,-1.25\n\n,\n2,0\n-3,1e-3\n\n",
    "title and header": "Keys of layer 2; head 6\n\nx,y\n" + CLEAN,
    "title with a number": "Layer 2,\nx 1,x 2\n" + CLEAN,
    "row labels": "token,x,y\nthe,0.5,-1.25\ncat,2,0\nsat,-3,1e-3\n",
    "commas and spaces in labels": "Paris, France;1/2;-5 / 4\nRome, Italy;2;0\nOslo, Norway;-3;1e-3\n",
    "a mark among the labels": 'token,x,y\nthe,0.5,-1.25\n",",2,0\nsat,-3,1e-3\n',
    "a label that starts with a digit": "2nd,0.5,-1.25\ncat,2,0\nsat,-3,1e-3\n",
    "empty margins": ",,,\n,0.5,-1.25,\n,2,0,\n,-3,1e-3,\n",
    "pandas": ",0,1\n0,0.5,-1.25\n1,2.0,0.0\n2,-3.0,0.001\n",
    "R": '"","V1","V2"\n"1",0.5,-1.25\n"2",2,0\n"3",-3,0.001\n',
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_like_the_clean_file(read, form):
    assert read(SAVED_FORMS[form]) == MATRIX


def test_fractions_and_long_integers_stay_exact(read):
    assert read("1/3,−2/7\n9007199254740993,0.5") == [[Fraction(1, 3), Fraction(-2, 7)], [2**53 + 1, 0.5]]


def test_rows_that_only_resemble_margins_are_kept(read):
    assert read("0,1\n1,0\n2,5\n") == [[0, 1], [1, 0], [2, 5]]
    assert read("x,y\n0,1\n1,0\n2,5\n") == [[0, 1], [1, 0], [2, 5]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("1,2,note\n3,4,note\n", "line 2 ends in 'note'"),
        ("1,2\n3\n4,5\n", "line 2 has 1 entries"),
        ("1\n2,3\n4,5\n", "line 1 has 1 entries"),
        ("1,O\n3,4\n", "line 1: expected a finite number"),
        ("O,1\n3,4\n", "line 1: expected a finite number"),
        ("nan\n1\n2\n", "got 'nan'"),
        ("#DIV/0!,2\n3,4\n", "got '#DIV/0!'"),
        ("1,,2\n3,4,5\n", "an empty cell"),
        ("x,y,z\n1,2,\n3,4,\n", "'z' has no values"),
        ("1/0,2\n3,4\n", "got '1/0'"),
        ("1e999,2\n", "range of a float"),
        ("1e-999,2\n", "range of a float"),
        ("1,250;2\n3;4\n", "thousands"),
        ("1,5;2.5\n3;4\n", "one decimal mark"),
        ("1,05\n2,5\n", "decimal marks or separate columns"),
        ("0,1\n0.5,1.0\n2.0,3.0\n", "column numbers"),
        ("Y,X\n" + CLEAN, "not 'x, y'"),
        ("k1,k10,k2\n1,2,3\n", "not 'k1, k2, k10'"),
        pytest.param("1,2\n" * 600_000, "limit of 1,048,576 cells", id="large"),
        ("in,1,2\n1990,3,4\nthe,4,6\n", "line 2 has the number '1990'"),
        ("a,1,2\nb,3,4\nTotal,4,6\n", "total"),
        (b"\x93NUMPY\x01\x00v\x00{'descr': '<f8'}", "not a text file"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, content, cause):
    with pytest.raises(GeomattnError, match=rf"keys\.csv.*{re.escape(cause)}"):
        read(content)


@pytest.mark.parametrize("delimiter", [",", " ", "\t", ";"])
def test_numpy_savetxt_round_trips(tmp_path, delimiter):
    matrix = np.random.default_rng(0).normal(size=(5, 3)) * [1e-8, 1, 1e20]
    np.savetxt(tmp_path / "m.csv", matrix, delimiter=delimiter, header="a b c")
    assert np.array_equal(read_csv(tmp_path / "m.csv"), matrix)


PIECES = [*'012,,;.\t\n\n "x-/#|e−', "nan", "true", "1e400"]


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.binary(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_content_gives_a_finite_matrix_or_our_error(read, content):
    try:
        matrix = np.array(read(content), dtype=float)
    except GeomattnError as error:
        assert "keys.csv" in str(error)
    else:
        assert matrix.ndim == 2 and matrix.size and np.isfinite(matrix).all()
