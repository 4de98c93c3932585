"""Möbius maps of the complex plane, and attention whose queries pass through them."""

from geomattn.attention.mobius.cost import Cost, attention_cost
from geomattn.attention.mobius.curves import Circle, Line
from geomattn.attention.mobius.head import MobiusHead
from geomattn.attention.mobius.map import MobiusMap
from geomattn.attention.mobius.riemann_sphere import cross_ratio

__all__ = ["Circle", "Cost", "Line", "MobiusHead", "MobiusMap", "attention_cost", "cross_ratio"]
