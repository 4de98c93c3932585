import csv
import dataclasses
import io
import json
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from geomattn.errors import GeomattnError
from geomattn.models import Scan, load_scan
from geomattn.models.scan_schema import ARRAYS, CURVATURES, NUMBERS, SIZES, blank_arrays

TOKENS = ("=1+1", "007", "TRUE", " 1/2", 'a,"b";\r\n', "-", "@é猫$^$", "\0", "")


@pytest.fixture
def result():
    random = np.random.default_rng(0)
    shape = (2, 3, len(TOKENS))
    arrays = blank_arrays(shape)
    for name in (*CURVATURES, "condition", *SIZES):
        arrays[name] = random.normal(size=shape) * 10.0 ** random.integers(-20, 20, shape)
    arrays["condition"], arrays["entropy"] = 1 + arrays["condition"] ** 2, random.random(shape)
    arrays["rank"][:] = 2
    arrays["curvature"][1, 2], arrays["reason"][1, 2] = np.nan, "degenerate"
    arrays["curvature"][0, 0, 0], arrays["reason"][0, 0, 0] = np.nan, "unreliable"
    header = {"model": "+org/$a_b_c$", "text": '=a\n"b" ' * 6000, "layers": (5, 2), "projected": False}
    return Scan(**header, tokens=TOKENS, directions=random.normal(size=(2, 2, 4)), **arrays)


def assert_equal(found, expected):
    for name in ("model", "text", "tokens", "layers", "projected"):
        assert getattr(found, name) == getattr(expected, name)
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert found.rank.dtype.kind == "i"


def rows_of(result, folder):
    with result.save(folder / "scan.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def load_rows(rows, folder, encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    (folder / "edited.csv").write_bytes(text.getvalue().encode(encoding))
    return load_scan(folder / "edited.csv")


@pytest.mark.parametrize("suffix", ["csv", "json", "npz", "NPZ"])
def test_round_trip(result, suffix, tmp_path):
    again = load_scan(result.save(tmp_path / f"scan.{suffix}"))
    assert_equal(again, result)
    np.testing.assert_array_equal(again.directions, None if suffix == "csv" else result.directions)
    assert_equal(load_scan(again.save(tmp_path / "again.npz")), result)


def test_text_cannot_become_a_formula_or_a_number(result, tmp_path):
    header, *rows = rows_of(result, tmp_path)
    cells = [row[header.index(name)] for row in rows for name in ("token", "model", "text")]
    assert all(
        cell[0] == cell[-1] == '"' and "\n" not in cell and len(cell) < 32767 for cell in cells if cell
    )


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16"), (",", "utf-8")])
def test_a_table_that_went_through_a_spreadsheet(result, delimiter, encoding, tmp_path):
    header, *rows = rows_of(result, tmp_path)
    rows = [
        [cell.replace(".", ",").upper() if name in NUMBERS else cell for name, cell in zip(header, row)]
        for row in rows
    ]
    rows.sort(key=lambda row: (-int(row[0]), row[4]))
    table = [["notes", *reversed([name.title() for name in header])], *(["", *reversed(row)] for row in rows)]
    table = [["My scan"], [], *table[:9], ["", "", ""], *table[9:], ["checked"]]
    assert_equal(load_rows(table, tmp_path, encoding, delimiter=delimiter), result)


@pytest.mark.parametrize(("cell", "value"), [("1,234.5", 1234.5), ("−1 234", -1234), ("1.2E+05", 1.2e5)])
def test_formatted_numbers(result, cell, value, tmp_path):
    rows = rows_of(result, tmp_path)
    rows[2][4] = cell
    assert load_rows(rows, tmp_path).curvature[0, 0, 1] == value


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("curvature", "1,5", "line 3 has '1,5' under curvature"),
        ("curvature", "#VALUE!", "line 3"),
        ("curvature", "", "layer 5, head 0, position 1 must have either"),
        ("reason", "degenerate", "must have either"),
        ("entropy", "2147131833007857", "thousands separators"),
        ("head", "0.5", "whole number"),
        ("head", "1000000000", "no row for layer 5, head 0, position 1"),
        ("position", "2", "line"),
        ("token", "7", "quotation marks"),
        ("model", '"another"', "under model"),
    ],
)
def test_a_damaged_cell_is_named(result, column, cell, message, tmp_path):
    rows = rows_of(result, tmp_path)
    rows[2][rows[0].index(column)] = cell
    with pytest.raises(GeomattnError, match=message):
        load_rows(rows, tmp_path)


def test_missing_and_repeated_rows_and_columns(result, tmp_path):
    rows = rows_of(result, tmp_path)
    for table, message in [
        (rows[:-1], "no row for layer 2, head 2, position 8"),
        (rows + rows[1:2], "lines 2 and 56"),
        ([row[:4] + row[5:] for row in rows], "one column each for curvature"),
        ([row[:-2] for row in rows], "one column each for second_form_squared"),
        (rows[:1], "no rows"),
    ]:
        with pytest.raises(GeomattnError, match=message):
            load_rows(table, tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_format_1_loads_with_nan_for_what_it_lacks_and_saves_again(suffix, tmp_path):
    path = Path(__file__).parents[1] / "release" / "0.1" / "scans" / f"scan.{suffix}"
    old = load_scan(path)
    assert np.isfinite(old.curvature).any() and not old.fills_output.any()
    for name in SIZES:
        np.testing.assert_array_equal(getattr(old, name), np.full(old.curvature.shape, np.nan), strict=True)
    assert_equal(load_scan(old.save(tmp_path / path.name)), old)
    if suffix == "csv":
        header = path.read_text(encoding="utf-8-sig").splitlines()[0].split(",")
        assert rows_of(old, tmp_path)[0] == [*header, *SIZES, "fills_output"]


def test_a_newer_format_is_refused(result, tmp_path):
    header, *rows = rows_of(result, tmp_path)
    for row in rows:
        row[header.index("format_version")] = "3"
    with pytest.raises(GeomattnError, match="format version is 3"):
        load_rows([header, *rows], tmp_path)
    path = result.save(tmp_path / "scan.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    arrays = dict(np.load(result.save(tmp_path / "scan.npz"))) | {"format_version": 3}
    np.savez(tmp_path / "scan.npz", **arrays)
    for name in ("scan.json", "scan.npz"):
        with pytest.raises(GeomattnError, match="format version is 3"):
            load_scan(tmp_path / name)


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_damaged_files(result, suffix, tmp_path):
    path = result.save(tmp_path / f"scan.{suffix}")
    whole = path.read_bytes()
    for content in (b"", b"[1, 2]", bytes(range(256)), whole[:-40]):
        path.write_bytes(content)
        with pytest.raises(GeomattnError, match=path.name):
            load_scan(path)
    with pytest.raises(GeomattnError, match="cannot read"):
        load_scan(tmp_path / f"absent.{suffix}")


def test_pickles_wrong_shapes_and_unknown_suffixes_are_refused(result, tmp_path):
    np.savez(tmp_path / "pickle.npz", format_version=1, curvature=np.array([{}]))
    with pytest.raises(GeomattnError, match="allow_pickle"):
        load_scan(tmp_path / "pickle.npz")
    with pytest.raises(GeomattnError, match="shape"):
        load_scan(dataclasses.replace(result, layers=(1,)).save(tmp_path / "scan.json"))
    with pytest.raises(GeomattnError, match=r"\.csv, \.json or \.npz"):
        result.save(tmp_path / "scan.xlsx")


def test_reading_needs_no_torch_and_measuring_names_the_extra(result, tmp_path):
    paths = [str(result.save(tmp_path / f"scan.{suffix}")) for suffix in ("csv", "json", "npz")]
    program = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        "from geomattn.models import load_scan, scan\n"
        "print([load_scan(path).median().shape for path in sys.argv[1:]])\n"
        "scan('model', 'text')"
    )
    run = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, text=True, check=False)
    assert run.stdout.strip() == str([(2, 3)] * 3)
    assert "GeomattnError: this needs torch" in run.stderr


@pytest.mark.parametrize("quantity", ["curvature", "condition", "rank"])
def test_heat_map(result, quantity):
    matplotlib.use("Agg")
    values = getattr(result, quantity)
    for token, expected in ((None, np.median(np.abs(values[..., 1:]), -1)), (6, values[..., 6])):
        figure = dataclasses.replace(result, tokens=("$^$",) * 9).plot(quantity, token=token)
        figure.canvas.draw()
        axes = figure.axes[0]
        np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), expected)
        assert [label.get_text() for label in axes.get_yticklabels()] == ["5", "2"]
        matplotlib.pyplot.close(figure)


def drawn(result):
    matplotlib.use("Agg")
    figure = result.plot()
    figure.canvas.draw()
    matplotlib.pyplot.close(figure)
    image = figure.axes[0].images[0]
    return image.get_array(), image.norm(image.get_array())


def test_a_head_that_is_strongly_curved_both_ways_tops_the_heat_map(result):
    result.curvature[:] = 0.5
    result.curvature[0, 0] = [1e-3, *[100, -100] * 4]
    result.curvature[0, 1] = [1e9, *[0] * 8]
    values, shades = drawn(result)
    assert values[0].tolist() == [100, 0, 0.5] and result.median()[0, 0] == 1e-3
    assert shades[0, 1] == 0 < shades[0, 2] < shades[0, 0] == 1


def test_one_saturated_head_does_not_set_the_scale(result):
    sizes = np.geomspace(0.1, 10, 60).reshape(2, 30, 1)
    sizes[0, 1] = 1e12
    _, shades = drawn(dataclasses.replace(result, tokens=("a",), curvature=sizes))
    assert shades[0, 0] == 0 and shades[1, 0] == pytest.approx(0.5, abs=0.1) and shades[0, 1] > 1


@pytest.mark.parametrize("value", [-3.0, 0.0, np.nan])
def test_the_heat_map_of_one_token(result, value):
    values, _ = drawn(dataclasses.replace(result, tokens=("a",), curvature=np.full((2, 3, 1), value)))
    np.testing.assert_array_equal(values.filled(np.nan), np.full((2, 3), abs(value)))


def test_median_skips_nan_and_names_are_checked(result):
    assert result.median()[0, 0] == np.median(result.curvature[0, 0, 1:]) and np.isnan(result.median()[1, 2])
    with pytest.raises(GeomattnError, match="Did you mean 'entropy'"):
        result.plot("entrophy")
    with pytest.raises(GeomattnError, match="token 9 is out of range"):
        result.plot(token=9)
