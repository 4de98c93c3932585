"""Reading a text file in whichever encoding and line ends it was saved with."""

from __future__ import annotations

import codecs
import difflib
import re
from pathlib import Path

from geomattn.errors import GeomattnError

MAX_TEXT_BYTES = 16 * 2**20

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """The file's text, with ``\\n`` for line ends and no byte-order mark."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
    if len(content) > MAX_TEXT_BYTES:
        raise GeomattnError(
            f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for text. "
            "Keep large matrices in .npy files."
        )
    try:
        text = decode(content)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise GeomattnError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    text = re.sub(r"\r\r?\n|\r", "\n", text.rstrip("\x1a"))
    return re.sub(r"^```\w*$", "", text, flags=re.MULTILINE)  # Left over from copying out of Markdown.


def unreadable(path: Path, error: Exception) -> GeomattnError:
    """The error for a file that cannot be opened, with the nearest name if it is missing."""
    if not isinstance(error, FileNotFoundError):
        return GeomattnError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.")
    try:
        similar = {
            p.stem: p.name for p in path.parent.iterdir() if path.suffix.lower() in ("", p.suffix.lower())
        }
    except OSError:
        similar = {}
    nearest = difflib.get_close_matches(path.stem, similar, n=1)
    return GeomattnError(
        f"there is no file {path}." + (f" Did you mean {similar[nearest[0]]!r}?" if nearest else "")
    )


def decode(content: bytes) -> str:
    """Text in UTF-8, -16 or -32, or else in Windows-1252, less its byte-order mark.

    Valid UTF-8 always stays UTF-8. A statistical detector takes ``u²−v·w`` for Windows-1252.
    """
    encoding = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    if encoding is None and b"\0" in content:
        # UTF-16 without a mark: mostly ASCII, so every other byte is zero.
        even, odd = content[::2].count(0), content[1::2].count(0)
        if 4 * max(even, odd) >= len(content):
            encoding = "utf-16-be" if even > odd else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8").lstrip("\ufeff")
    except UnicodeDecodeError:
        return content.decode(encoding or "cp1252")
