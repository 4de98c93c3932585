"""One number for each head, over a corpus and many slices, with an interval."""
