"""Sentences that the reasons of several results share. Each begins with its space."""

from __future__ import annotations

from geomattn.geometry.regions.search import Search

KINKS = " The box may cross a kink, and the points on it are left out."


def at_limit(search: Search) -> str:
    if search.room:
        return " Floats cannot make that any tighter."
    return f" The search stopped at its limit of {search.limit:,} boxes. Raise max_boxes, or ask for less."


def counted(count: int, one: str, many: str) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many}"
