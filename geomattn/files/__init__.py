"""Reading text files and their tables, and writing any file."""

from geomattn.files.delimited import delimiters_in, read_cells
from geomattn.files.text import decode, read_text, unreadable
from geomattn.files.writing import check_writable, write_atomically

__all__ = [
    "check_writable",
    "decode",
    "delimiters_in",
    "read_cells",
    "read_text",
    "unreadable",
    "write_atomically",
]
