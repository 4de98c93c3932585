"""Moving on a manifold: geodesics, distances and parallel transport."""
