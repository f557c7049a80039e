"""A forecast in words and tables."""

import numpy as np

from isw.inference.forecast import Forecast
from isw.report.content import Cell, Report, Table, number

_MILESTONES = (2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000, 2000)
_ABOUT_ERRORS = (
    "Errors are Gaussian, for a known n(z). The first two use every spectrum, with the biases and shot "
    "noises marginalised. The last uses the cross spectra with the temperature, with all else known."
)


def describe(result: Forecast) -> Report:
    return Report(
        f"ISW forecast for ℓ = {result.ell[0]}–{result.ell[-1]}",
        _verdict(result),
        [_tracers(result), _build_up(result), *_parameters(result)],
        [
            f"Theory: {result.theory}.",
            *(f"{tracer.name}: {tracer.description}." for tracer in result.tracers),
            "Information in proportion to the sky covered, and no systematics.",
            *[_ABOUT_ERRORS] * bool(result.parameters),
        ],
    )


def _verdict(result: Forecast) -> str:
    ratio = result.signal_to_noise
    if not ratio:
        return "These tracers are not correlated with the CMB."
    outlook = "should detect" if ratio >= 4 else "may show a hint of" if ratio >= 2 else "cannot detect"
    half, most = result.ell[np.searchsorted((result.cumulative / ratio) ** 2, [0.5, 0.9])]
    ceiling = f" A perfect tracer on this sky would reach {result.ceiling:.2f}." if result.ceiling else ""
    return (
        f"This survey {outlook} the ISW effect: expect z = {ratio:.2f}, give or take about 1 from "
        f"sky to sky, and an error of {result.amplitude_error:.3g} on the amplitude. Half of the information "
        f"lies at ℓ ≤ {half} and 90% at ℓ ≤ {most}.{ceiling}"
    )


def _tracers(result: Forecast) -> Table:
    entries = [(tracer.name, tracer.sky_fraction, tracer.signal_to_noise) for tracer in result.tracers]
    if len(entries) > 1:
        entries.append(("Together", result.sky_fraction, result.signal_to_noise))
    rows = [(name, number(area, ".1%"), number(ratio, ".2f")) for name, area, ratio in entries]
    return Table("", ("Tracer", "Sky", "S/N"), rows)


def _parameters(result: Forecast) -> list[Table]:
    rows = [
        (
            name,
            number(each.fiducial, ".3g"),
            *(
                Cell("no limit") if error is None else number(error, ".2g")
                for error in (each.alone, each.together, each.isw_only)
            ),
        )
        for name, each in result.parameters.items()
    ]
    header = ("Parameter", "Fiducial", "Others fixed", "Others free", "ISW alone")
    return [Table("Expected errors", header, rows)] if rows else []


def _build_up(result: Forecast) -> Table:
    shown = np.isin(result.ell, [*_MILESTONES, result.ell[-1]])
    rows = [
        (number(ell), number(ratio, ".2f"), number((ratio / (result.signal_to_noise or 1)) ** 2, ".0%"))
        for ell, ratio in zip(result.ell[shown], result.cumulative[shown], strict=True)
    ]
    return Table("Build-up with multipole", ("Up to ℓ", "S/N", "Share of (S/N)²"), rows, name="build_up")
