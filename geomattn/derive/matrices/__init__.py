"""A map's program in matrix notation: its terms, the lines that name them, and what to say of it."""
