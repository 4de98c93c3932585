import re

import pytest

from geomattn.cli.spec.toml_json import match_keys, read_document
from geomattn.errors import GeomattnError

CLEAN = 'title = "λ − 1/2"  # 3/4\nscale = "1/3"\nrow = [-1, 0.5]\n'
JSON = '{"title": "λ − 1/2", "scale": "1/3", "row": [-1, 0.5]}'
DOCUMENT = {"title": "λ − 1/2", "scale": "1/3", "row": [-1, 0.5]}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "spec"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_document(path)

    return read


@pytest.mark.parametrize("text", [CLEAN, JSON], ids=["TOML", "JSON"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: f"```text\n{text}\n```\n",
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-32"),
        lambda text: "\r\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace('"1/3"', "1/3"),
        lambda text: text.replace('"1/3"', "“1/3”"),
        lambda text: text.replace("[-1, ", "[−1,\u00a0"),
    ],
)
def test_saved_forms_read_like_the_clean_file(read, text, save):
    assert read(save(text)) == DOCUMENT


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a = 1\nscale = 0,5", "in 'scale = 0,5'. Write decimals with a point"),
        ("scale = sqrt(2)", "go in quotes"),
        ("scale = 1/3.5", "go in quotes"),
        ("scale = .5", "digit on each side"),
        ("mask = [True]", "lower case"),
        (r'keys = "data\keys.npy"', "with /"),
        ("a = 1\na = 2\n", "only once"),
        ("scale: 1", "key = value"),
        ('{"a": 1, "a": 2}', "given twice"),
        ('{"a": [1,]}', "no comma before"),
        ("a = 1e-400", "range of a float"),
        ("a = " + "9" * 5000, "digits"),
        ("a = " + "[" * 20 + "]" * 20, "nested deeper"),
        ("a = " + "[" * 10**5, "nested deeper"),
        ('{"a": ' + "[" * 10**6, "nested deeper"),
        ("a." * 10**5 + "a = 1", "nested deeper"),
        ("#" * 5_000_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(read, content, cause):
    with pytest.raises(GeomattnError, match=re.escape(cause)):
        read(content)


def test_keys_match_in_any_case():
    assert match_keys({"w_q": 1, "Gate-Bias": 2, "mask": None}, ["W_Q", "gate_bias", "mask"], "t") == {
        "W_Q": 1,
        "gate_bias": 2,
    }
    with pytest.raises(GeomattnError, match="twice"):
        match_keys({"keys": 1, "Keys": 2}, ["keys"], "t")
