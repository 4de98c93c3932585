"""Exact calculus on FLINT polynomials."""
