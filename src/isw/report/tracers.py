"""The ISW field that tracers predict, and how much of the whole it is."""

import numpy as np

from isw.harmonics.modes import lmax_of, multiplicity, per_mode
from isw.report.content import Report, Table, number, span
from isw.tracers.isw_field import IswField

FIRST_MULTIPOLES = (2, 4, 10, 30, 100, 300)


def describe_isw_field(result: IswField) -> Report:
    lmax = lmax_of(result.modes)
    ell = per_mode(np.arange(lmax + 1))
    whole_known = bool(result.untraced.any())
    # The variance on the sky, in µK², that each multipole adds.
    predicted = np.bincount(ell, result.modes**2) / (4 * np.pi)
    from_gaps = np.bincount(ell, np.mean((result.draws - result.modes) ** 2, axis=0)) / (4 * np.pi)
    traced, untraced = (multiplicity(lmax) * each / (4 * np.pi) for each in (result.traced, result.untraced))

    def row(first: int, last: int) -> list[str]:
        own, gaps, seen, unseen = (
            each[first : last + 1].sum() for each in (predicted, from_gaps, traced, untraced)
        )
        share = max(seen - gaps, 0) / (seen + unseen) if seen > 0 else 0.0
        deviations = (number(np.sqrt(variance), "#.3g") for variance in (own, gaps + unseen, gaps))
        return [span(first, last), *deviations, number(np.sqrt(share), ".2f")]

    firsts = [first for first in FIRST_MULTIPOLES if first < lmax] or [2]
    bands = dict.fromkeys(
        [*zip(firsts, [*(first - 1 for first in firsts[1:]), lmax], strict=True), (2, lmax)]
    )
    rows = [row(*band) for band in bands]
    _, rms, error, _, correlation = rows[-1]
    truth = "the true ISW field" if whole_known else "the field that these tracers would predict with no gaps"
    header = ["Multipoles", "Map (µK)", "Error (µK)", "From gaps (µK)", "Correlation"]
    note = f"Each is an rms over the whole sky. The error and the expected correlation are against {truth}."
    return Report(
        f"ISW field, multipoles 2 to {lmax}: nside {result.nside}, {result.frame}, seed {result.seed}",
        f"The map has an rms of {rms} µK. It should differ from {truth} by {error} µK, and have a "
        f"correlation of {correlation} with it.",
        [Table("", header, rows, [note])],
        result.assumptions,
    )
