"""Training runs that test whether gating curves a representation, and the proxy they are compared with.

Importing this package does not import PyTorch; only `run_experiment` needs it.
"""

from geomattn.experiments.proxy import curvature_proxy
from geomattn.experiments.run import run_experiment

__all__ = ["curvature_proxy", "run_experiment"]
