import os

import pytest

from geomattn.errors import GeomattnError
from geomattn.files import check_writable, decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("text", ['map = ["u²−v·w"]', "−1,2\n3,4\n", "1", "", "BM,θ₁\n1,2"])
@pytest.mark.parametrize("encoding", UNICODE)
def test_typeset_formulas_and_short_texts_survive_every_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ['map = ["u²·w"]', "µ\n1\n", "“a”"])
def test_what_is_not_utf_8_is_windows_1252(text):
    assert decode(text.encode("cp1252")) == text


def test_a_file_that_could_not_be_written_is_refused(tmp_path, monkeypatch):
    check_writable(tmp_path / "new.tex")
    assert not list(tmp_path.iterdir())
    for path, cause in [(tmp_path, "it is a folder"), (tmp_path / "absent" / "a.tex", "does not exist")]:
        with pytest.raises(GeomattnError, match=cause):
            check_writable(path)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind the superuser.
    with pytest.raises(GeomattnError, match="read-only"):
        check_writable(tmp_path / "new.tex")
