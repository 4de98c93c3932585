"""Attention layers as maps. Each is written once, and runs on numbers, symbols and traced arrays."""
