"""Tensor calculus. A tensor is a recipe for its components, which can be followed in any arithmetic."""
