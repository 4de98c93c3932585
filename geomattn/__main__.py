"""``python -m geomattn``."""

from geomattn.cli import main

if __name__ == "__main__":
    main(prog_name="geomattn")
