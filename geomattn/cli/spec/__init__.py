"""Spec files: a map or a metric, described in TOML or JSON. The format is in docs/spec-files.md."""

from geomattn.cli.spec.reader import Spec, load_spec, parameter_values

__all__ = ["Spec", "load_spec", "parameter_values"]
