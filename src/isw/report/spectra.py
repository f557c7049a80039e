"""Power spectra and bandpowers as tables."""

from isw.report.content import Report, Table, number, span
from isw.spectra.power_spectrum import PowerSpectrum
from isw.spectra.results import Bandpowers


def describe_bandpowers(result: Bandpowers) -> Report:
    errors = result.errors

    def row(band: int) -> list[str]:
        remark = "excess power" if result.excess[band] else ""
        return [
            number(result.ell[band], ".4g"),
            number(result.values[band], ".4g"),
            number(errors[band], ".2g"),
            remark,
        ]

    tables = [
        Table(" × ".join(pair), ["Multipole", "C_l", "Error", "Remark"], [row(band) for band in bands])
        for pair, bands in result.spectra.items()
    ]
    verdict = f"{len(errors)} bands of {len(tables)} spectra, with one covariance. Temperature is in µK."
    if result.excess.any():
        verdict += f" {result.excess.sum()} bands have excess power, and say nothing about the clustering."
    return Report("Bandpowers", verdict, tables, result.assumptions)


def describe_power_spectrum(result: PowerSpectrum) -> Report:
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
        method,
        [Table("", ["Multipoles", "Mean C_l", "Error"], rows)],
        result.assumptions,
    )
