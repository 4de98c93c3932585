"""Large maps in floats: derivatives as an array axis, and errors measured by shadows."""
