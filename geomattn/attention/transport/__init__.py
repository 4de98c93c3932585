"""Attention that carries each key to the query's token before comparing them."""

from geomattn.attention.transport.frames import frame_metric, frame_score, frame_transport
from geomattn.attention.transport.generators import bracket, rope_generator, rotation, so4_generators
from geomattn.attention.transport.head import TransportHead, metric_gating
from geomattn.attention.transport.loops import holonomy, signed_area
from geomattn.attention.transport.pateso import PaTESO

__all__ = [
    "PaTESO",
    "TransportHead",
    "bracket",
    "frame_metric",
    "frame_score",
    "frame_transport",
    "holonomy",
    "metric_gating",
    "rope_generator",
    "rotation",
    "signed_area",
    "so4_generators",
]
