"""Manifolds whose sizes are symbols: their formulas in index notation, their instances, and verdicts."""
