"""Cells and notes for tables that have one column for each treatment of the sky."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from isw._base.types import Array
from isw.anomalies.comparison import Distribution
from isw.anomalies.results import Anomalies, LargeAngles
from isw.report.content import Cell
from isw.sky.frames import angles_of

Key = TypeVar("Key")
Item = TypeVar("Item")


def side_by_side(
    result: Anomalies | LargeAngles, part: Callable[[Any], Mapping[Key, Item]]
) -> dict[Key, list[Item | None]]:
    """For each key that any treatment has, every treatment's item or None."""
    parts = [part(treatment) for treatment in result.treatments.values()]
    # The fullest sets the order.
    return {
        key: [each.get(key) for each in parts]
        for some in sorted(parts, key=len, reverse=True)
        for key in some
    }


def cells(items: Iterable[Item | None], show: Callable[[Item], str]) -> list[str]:
    return ["" if item is None else show(item) for item in items]


def shared(texts: Iterable[str]) -> str:
    """One value if the treatments agree, else each distinct one in turn."""
    first, *others = list(dict.fromkeys(filter(None, texts))) or [""]
    joined = " / ".join([first, *others])
    further = {
        f"{place} {part}".strip(): value
        for place, other in enumerate(others, 2)
        if isinstance(other, Cell)
        for part, value in other.numbers.items()
    }
    return first.reworded(joined, **further) if isinstance(first, Cell) else joined


def percent(chance: float) -> Cell:
    if 0.995 <= chance < 1:
        return Cell("> 99%", chance)
    return Cell(f"{100 * chance:.0f}%" if chance >= 0.0995 else f"{100 * chance:.2g}%", chance)


def spread(sample: Distribution) -> Cell:
    low, high = sample.interval
    digits = max(0, 1 - math.floor(math.log10(high - low))) if high > low else 3
    text = f"{sample.median:.{digits}f} ({low:.{digits}f}, {high:.{digits}f})"
    return Cell(text, sample.median, low=low, high=high)


def direction(vector: Array) -> Cell:
    longitude, latitude = map(float, angles_of(vector))
    return Cell(f"({longitude:.1f}°, {latitude:.1f}°)", l=longitude, b=latitude)


def assumptions(result: Anomalies | LargeAngles) -> list[str]:
    return _said(result, lambda treatment: treatment.notes)


def doubts(result: Anomalies | LargeAngles) -> list[str]:
    return _said(result, lambda treatment: treatment.doubts)


def _said(result: Anomalies | LargeAngles, part: Callable[[Any], Iterable[str]]) -> list[str]:
    """Each sentence once, after the names of its treatments unless all have it."""
    lines = []
    for note, holders in side_by_side(result, lambda treatment: dict.fromkeys(part(treatment), True)).items():
        names = [name for name, held in zip(result.treatments, holders, strict=True) if held]
        lines.append(note if all(holders) else f"{'; '.join(names)}: {note}")
    return lines
