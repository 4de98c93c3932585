"""The derivation of a manifold whose sizes are symbols."""
