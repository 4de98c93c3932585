"""Every reader of points and directions takes the same forms, and refuses the same."""

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

from geomattn import Head
from geomattn.errors import GeomattnError
from geomattn.experiments import curvature_proxy
from geomattn.models import function_geometry, head_manifold, load_scan, scan, scan_texts
from tests.models.test_scanning import assert_same
from tests.models.zoo import TEXT, random_directions, small_pair

WHOLE = np.round(8 * random_directions())
READERS = {
    "scan": lambda rows: scan(small_pair("bert"), TEXT, layers=0, directions=rows).curvature,
    "function_geometry": lambda rows: function_geometry(torch.sin, rows).metric,
    "proxy's points": lambda rows: curvature_proxy(np.sin, rows, directions=WHOLE),
    "proxy's directions": lambda rows: curvature_proxy(np.sin, WHOLE, directions=rows),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_forms_of_an_array(read):
    tensor = torch.tensor(WHOLE, dtype=torch.bfloat16, requires_grad=True)
    added = WHOLE.astype(bfloat16)
    expected = read(WHOLE)
    for rows in (tensor, list(tensor), added, list(added)):
        np.testing.assert_array_equal(read(rows), expected)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_masked_entries_are_refused(read):
    masked = np.ma.masked_greater(WHOLE, 8)
    for rows in (masked, list(masked), [list(row) for row in masked]):
        with pytest.raises(GeomattnError, match="masked"):
            read(rows)


def test_weights_in_numpy_bfloat16():
    keys, query = WHOLE.T[:3] / 8, [0.5, 1.0]
    narrow = keys.astype(bfloat16)
    np.testing.assert_array_equal(Head(narrow, narrow)(query), Head(keys, keys)(query))


def test_a_masked_layer_is_refused():
    for layers in (np.ma.array(1, mask=True), np.ma.array([0, 1], mask=[False, True])):
        with pytest.raises(GeomattnError, match="masked"):
            scan(small_pair("bert"), TEXT, layers=layers)


def test_a_scans_own_directions_give_each_layer_its_plane(tmp_path):
    pair = small_pair("llama")
    first = scan(pair, TEXT, layers=[1, 0])
    options = {"layers": first.layers, "directions": first.directions}
    (path,) = scan_texts(pair, [TEXT], tmp_path, **options)
    for again in (scan(pair, TEXT, **options), load_scan(path)):
        assert_same(again, first)
        np.testing.assert_array_equal(again.directions, first.directions)
    surface = head_manifold(pair, TEXT, layer=1, head=2, token=3, directions=first.directions[:1])
    assert surface.lambdify("scalar_curvature")([0, 0]) == pytest.approx(first.curvature[0, 2, 3])
    with pytest.raises(GeomattnError, match=r"2 planes, but the layers are \[1\]"):
        scan(pair, TEXT, layers=1, directions=first.directions)
    with pytest.raises(GeomattnError, match=r"other settings \(directions\)"):
        scan_texts(pair, [TEXT], tmp_path, layers=first.layers, directions=np.vstack(first.directions))


def test_complex_weights_are_refused():
    with pytest.raises(GeomattnError, match=r"complex number .* expected real numbers"):
        Head((torch.eye(2) + 1j).conj(), torch.eye(2))
