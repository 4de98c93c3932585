"""Manifolds, tensors, curvature and verdicts. Nothing here knows of attention."""
