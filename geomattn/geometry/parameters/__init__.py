"""How a manifold depends on its parameters: series, limits, and the values that make it flat."""
