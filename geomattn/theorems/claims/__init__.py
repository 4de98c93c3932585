"""The theorems that come with geomattn, and the examples that they share. `registry` lists the modules."""
