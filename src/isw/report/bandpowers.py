"""Bandpowers of several tracers, as one table for each spectrum."""

from isw.report.content import Report, Table, number
from isw.spectra.results import Bandpowers


def describe(result: Bandpowers) -> Report:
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
    return Report("Bandpowers", " ".join([*result.doubts, verdict]), tables, result.assumptions)
