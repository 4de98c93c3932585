"""Text to SymPy. Text is parsed, and never run as Python."""

from geomattn.parsing.expressions import parse_bound, parse_expression
from geomattn.parsing.names import parse_names

__all__ = ["parse_bound", "parse_expression", "parse_names"]
