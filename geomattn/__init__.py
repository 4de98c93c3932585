"""The geometry of attention."""
