"""Install the peers, each in an environment of its own under .peers/.

    python benchmarks/peers/install.py [--python PYTHON3.13] [PEER ...]

OGRePy needs Python 3.13: name such an interpreter with --python, or have python3.13 on the PATH.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ENVIRONMENTS = Path(__file__).resolve().parents[2] / ".peers"
REQUIREMENTS = {
    "ogrepy": ["OGRePy==2.0.*"],
    "jax": ["jax"],
    "codac": ["codac==2.1.*", "sympy"],
    "geomstats": ["geomstats==2.8.*", "autograd", "numpy<2.4"],
}


def interpreter(peer: str) -> Path:
    """The Python of a peer's environment."""
    return ENVIRONMENTS / peer / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(peer: str, python: str) -> None:
    print(f"Installing {peer} with {python}", flush=True)
    subprocess.run([python, "-m", "venv", ENVIRONMENTS / peer], check=True)
    subprocess.run([interpreter(peer), "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", nargs="*", metavar="PEER", help=f"{', '.join(REQUIREMENTS)} (default: all)")
    parser.add_argument("--python", default=shutil.which("python3.13"), help="a Python 3.13 or later")
    arguments = parser.parse_args()
    peers = arguments.peers or list(REQUIREMENTS)
    if unknown := set(peers) - set(REQUIREMENTS):
        parser.error(f"unknown peer {min(unknown)!r}; choose from {', '.join(REQUIREMENTS)}")
    recent = arguments.python or (sys.executable if sys.version_info >= (3, 13) else None)
    if "ogrepy" in peers and recent is None:
        parser.error("OGRePy needs Python 3.13. Name such an interpreter with --python.")
    for peer in peers:
        install(peer, recent if peer == "ogrepy" else sys.executable)


if __name__ == "__main__":
    main()
