"""Index notation with sizes that are symbols: derivatives, a normal form, and printing."""
