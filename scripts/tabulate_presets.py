"""Write the tables of the preset cosmologies to src/isw/theory/data. Needs the camb extra.

Tables that a file already has are kept: published numbers rest on them, and versions of CAMB differ by 0.2%.
Delete the file to compute them all again.
"""

import json
from pathlib import Path

import numpy as np

from isw.theory.boltzmann import tables_from_parameters
from isw.theory.parameters import PRESETS

FOLDER = Path(__file__).resolve().parents[1] / "src" / "isw" / "theory" / "data"


def rounded(item, digits):
    if isinstance(item, np.ndarray):
        return [rounded(row, digits) if row.ndim else float(f"{row:.{digits}g}") for row in item]
    return item


def line(key, item):
    digits = 4 if key.startswith("real_") and np.size(item) > 200 else 7
    return f'"{key}":{json.dumps(rounded(item, digits), separators=(",", ":"))}'


for name, parameters in PRESETS.items():
    path = FOLDER / f"{name}.json"
    kept = json.loads(path.read_bytes()) if path.exists() else {}
    tables = tables_from_parameters(parameters) | {"name": name} | kept
    lines = [line(key, item) for key, item in tables.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
