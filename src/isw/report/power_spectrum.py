"""Bandpowers as a table."""

from isw.report.content import Report, Table, number, span
from isw.spectra.power_spectrum import PowerSpectrum


def describe(result: PowerSpectrum) -> Report:
    columns = zip(result.lower, result.upper, result.values, result.errors, strict=True)
    rows = [
        [span(lower, upper), number(value, ".4g"), number(error, ".2g")]
        for lower, upper, value, error in columns
    ]
    source = f"{result.simulations} Gaussian skies (seed {result.seed})" if result.simulations else "Eq 9"
    noise = (
        f"White noise of {result.noise:.4g} was subtracted." if result.noise else "No noise was subtracted."
    )
    method = f"Masks, beams and pixel windows are undone. The errors come from {source}. {noise}"
    return Report(
        f"Power spectrum, multipoles {result.lower[0]} to {result.upper[-1]}",
        " ".join([*result.doubts, method]),
        [Table("", ["Multipoles", "Mean C_l", "Error"], rows)],
        [note for note in result.assumptions if note not in result.doubts],
    )
