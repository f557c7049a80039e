from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Rows: TypeAlias = Sequence[NDArray[Any]] | NDArray[Any]

MOST_NSIDE: int

class Operation:
    takes: str
    gives: str
    def __init__(
        self,
        name: str,
        nside: int = 1,
        nested: bool = False,
        degrees: bool = False,
        rings: NDArray[Any] | None = None,
        matrix: NDArray[Any] | None = None,
        exact: bool = True,
    ) -> None: ...
    def one(self, first: Any, second: Any = 0.0, third: Any = 0.0) -> Any: ...
    def many(self, inputs: _Rows, outputs: _Rows, first: int, stop: int) -> bool: ...
    def interpolate(self, maps: _Rows, inputs: _Rows, outputs: _Rows, first: int, stop: int) -> bool: ...
