"""The derivation of a manifold. `assembly` puts it together; each `*_steps` module writes some sections."""
