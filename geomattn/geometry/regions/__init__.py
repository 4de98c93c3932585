"""Proofs over regions: bounds, signs, integrals and singular points, from a program run on whole boxes."""

from geomattn.geometry.regions.box import Ranges
from geomattn.geometry.regions.extrema import bounds
from geomattn.geometry.regions.inequalities import prove
from geomattn.geometry.regions.integration import integral
from geomattn.geometry.regions.results import Bounds, Decision, Integral, Place, Result, SingularPoints
from geomattn.geometry.regions.singular import singular_points

__all__ = [
    "Bounds",
    "Decision",
    "Integral",
    "Place",
    "Ranges",
    "Result",
    "SingularPoints",
    "bounds",
    "integral",
    "prove",
    "singular_points",
]
