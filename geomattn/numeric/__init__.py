"""Jets, and the arithmetics that they run on: floats, balls, symbols and traced graphs."""
