"""How messages name a map, and the settings that describe it."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass


class Doubt(str):
    """A note of a check that failed without stopping the run. An observed sky lists these as its `doubts`."""


def warn_of(notes: Iterable[str]) -> None:
    """For a public function that returns bare maps, and so has no verdict to lead with its doubts."""
    for doubt in dict.fromkeys(note for note in notes if isinstance(note, Doubt)):
        warnings.warn(str(doubt), stacklevel=3)


@dataclass(frozen=True)
class Label:
    """`name` is the Python argument, `option` the command's option and `source` the file.

    `nested` says whether that file was taken as NESTED, and `frame_assumed` whether no frame was stated.
    """

    name: str
    option: str = "--<map>"
    source: str | None = None
    nested: bool = False
    frame_assumed: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.source})" if self.source else self.name

    @property
    def noun(self) -> str:
        """Such as "cmb map"."""
        return self.name if self.name == "map" else f"{self.name} map"

    def stating(self, setting: str, value: object) -> str:
        """How to state a setting such as the frame, in Python and in the command."""
        return f"{setting}={value!r} to isw.read_map, or {self.option}-{setting} {value} to the command"

    def stating_ordering(self, *, nest: bool) -> str:
        ordering = "nested" if nest else "ring"
        return f"nest={nest} to isw.read_map, or {self.option}-ordering {ordering} to the command"

    def overruling(self) -> str:
        return f"If it is right as it stands, read it with check=False ({self.option}-no-check)"
