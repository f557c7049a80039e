"""Print the table of docs/validation/theory.md, from the spectra that camb_reference.py stored."""

import runpy
from pathlib import Path

import numpy as np

import isw

TEST = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests" / "theory" / "test_camb.py"))
REFERENCE, ELL, amplitude = TEST["REFERENCE"], TEST["ELL"], TEST["amplitude"]


def worst(spectra, expected):
    error = (spectra.gg[0, 0, ELL] / expected["gg"] - 1)[ELL >= 10]
    return f"{error[np.abs(error).argmax()]:+.1%}"


print("| Sample | Amplitude | With relativistic terms | gg | Amplitude, `paper` | gg, `paper` |")
print("|---" * 6 + "|")
for name, expected in REFERENCE["planck18"].items():
    full, paper = (
        isw.joint_spectra([TEST["source"](name)], lmax=200, physics=physics) for physics in ("full", "paper")
    )
    relativistic = REFERENCE["relativistic"][name]
    print(
        f"| {name} | {amplitude(full, expected):.3f} | {amplitude(full, relativistic):.3f} "
        f"| {worst(full, expected)} | {amplitude(paper, expected):.3f} | {worst(paper, expected)} |"
    )
