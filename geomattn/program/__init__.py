"""A map as data: the primitives, the tracer that records them, and what can be read from their structure."""
