"""Pictures of curvature. They need the ``plot`` extra; matplotlib is imported when one is drawn."""

from geomattn.plot.ellipse import plot_ellipse
from geomattn.plot.mobius import plot_mobius
from geomattn.plot.pictures import compare, curvature, surface
from geomattn.plot.sweeps import against_depth, against_parameter

__all__ = [
    "against_depth",
    "against_parameter",
    "compare",
    "curvature",
    "plot_ellipse",
    "plot_mobius",
    "surface",
]
