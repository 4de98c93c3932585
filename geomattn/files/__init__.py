"""Reading text files, and writing any file."""

from geomattn.files.reading import decode, read_text, unreadable
from geomattn.files.writing import check_writable, write_atomically

__all__ = ["check_writable", "decode", "read_text", "unreadable", "write_atomically"]
