from isw._base.types import Array

RINGS: int

class Discs:
    def __init__(
        self, rings: Array, observed: Array, colatitudes: Array, longitudes: Array, radii: Array
    ) -> None: ...
    def sums(self, values: Array | None = None) -> Array: ...
    def paint(self, heights: Array, out: Array) -> None: ...
