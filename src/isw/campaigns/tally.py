"""Records, in any order, gathered into a result."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from isw._base.errors import IswError
from isw._base.types import Array
from isw.campaigns.results import Campaign, Failure
from isw.campaigns.study import Record


class Tally:
    """Rows are held as arrays, about 1 kB a sky. A sky that succeeds later is no longer a failure."""

    def __init__(self) -> None:
        self.rows: dict[int, Array] = {}
        self._errors: dict[int, str] = {}
        self._types: dict[str, type] = {}
        self._null_k4: Array | None = None

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.error is not None:
                self._errors[record.sky] = record.error
                continue
            self._types = self._types or {name: type(value) for name, value in record.rows[0].items()}
            # Seeds have 53 bits, so float64 holds every column exactly.
            self.rows[record.sky] = np.array([[row[name] for name in self._types] for row in record.rows])
            if record.null_k4 is not None:
                self._null_k4 = np.array(record.null_k4)

    def result(self, settings: dict[str, Any], seed: int, skies: float = np.inf) -> Campaign:
        """Of the skies that are numbered below `skies`."""
        finished = [sky for sky in sorted(self.rows) if sky < skies]
        failed = sorted(self._errors.keys() - self.rows.keys())
        failures = tuple(Failure(sky, self._errors[sky]) for sky in failed if sky < skies)
        if not finished:
            reason = f"; sky {failures[0].sky} failed with {failures[0].error}" if failures else ""
            raise IswError(f"no sky of the campaign has finished{reason}")
        values = np.concatenate([self.rows[sky] for sky in finished]).T
        columns = {
            name: column.astype(kind)
            for (name, kind), column in zip(self._types.items(), values, strict=True)
        }
        return Campaign(columns, settings, seed, failures, self._null_k4)
