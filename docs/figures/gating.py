"""Draw gating.png, the README's picture: one head without and with its gate.

python docs/figures/gating.py
"""

from pathlib import Path

import geomattn as ga
from geomattn import plot

head = ga.Head(
    keys=[[0, 0], [1, 0], [0, 1]],
    values=[[1, 0, 2], [0, 1, 1], [2, 1, 0]],
    gate=[[1, 0], [0, 1], [1, -1]],
    gate_strength="alpha",
    scale=1,
)
manifold = ga.output_manifold(head, "u v")
panels = {
    "Ungated: in the plane of its three values": manifold.subs({"alpha": 0}),
    "Gated: the same head, curved": manifold.subs({"alpha": 1}),
}
figure = plot.compare(panels, (-3, 3), surfaces=True, resolution=121, limit=100)
figure.axes[1].view_init(elev=28, azim=-65)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130, bbox_inches="tight")
