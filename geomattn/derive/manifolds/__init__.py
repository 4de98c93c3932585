"""The derivation of a manifold. Each `*_steps` module writes some of its sections."""
