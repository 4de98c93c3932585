"""Sentences that the reasons of several results share. Each begins with its space."""

from __future__ import annotations

from geomattn.geometry.regions.search import Search

_REMEDY = " Raise max_boxes, or ask for less."
KINKS = " The box may cross a kink, and the points on it are left out."


def at_limit(search: Search) -> str:
    if search.room:
        cause = (
            "A kink on a face, kinks that meet, or rounding keep" if search.has_kinks else "Rounding keeps"
        )
        return f" {cause} that from getting any tighter."
    return f" The search stopped at its limit, after {counted(search.used, 'box', 'boxes')}." + _REMEDY


def counted(count: int, one: str, many: str) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many}"
