"""Theorems that check themselves: exactly or in balls, and again in floats on seeded random instances.

Examples
--------
>>> get("sphere").verify().holds
True
"""

from geomattn.theorems.assertions import assert_curved, assert_flat
from geomattn.theorems.proof import Proof
from geomattn.theorems.registry import get, names, verify
from geomattn.theorems.result import Check, Result
from geomattn.theorems.theorem import Theorem

__all__ = ["Check", "Proof", "Result", "Theorem", "assert_curved", "assert_flat", "get", "names", "verify"]
