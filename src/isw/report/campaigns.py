"""Simulated skies beside their truth: a campaign, and the demonstration."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from scipy.special import bdtr, bdtrc

from isw.campaigns.demo import Demo
from isw.campaigns.journal import METHOD
from isw.campaigns.results import CASES, Campaign, mean_and_spread
from isw.campaigns.study import CLASSICAL_TESTS
from isw.report.content import Cell, Detail, Report, Table, number, with_error
from isw.report.detection import TITLES, describe_detection, quoted

LEVEL = 0.05
IMPLAUSIBLE = 0.001
"""A count of false positives is flagged if a calibrated test would go as far only this often."""
TEST_NAMES = {
    "correlation": "Correlation",
    "amplitude": "Amplitude",
    "model": Detail("Model comparison"),
    "exact": "Exact amplitude",
    "correlation_bootstrap": Detail("Correlation, bootstrap"),
    "amplitude_bootstrap": Detail("Amplitude, bootstrap"),
} | {
    f"{estimator}_{test}": f"{title} {symbol}"
    for estimator, title in TITLES.items()
    for test, symbol in zip(CLASSICAL_TESTS, ("K0", "K1", "K3"), strict=True)
}
CASE_NAMES = tuple(
    f"{'ISW' if isw else 'No ISW'}, {'masked' if masked else 'full sky'}" for isw, masked in CASES
)


def describe_campaign(result: Campaign) -> Report:
    settings = result.settings
    tables = [
        _summary(result, "z", "Significance z", "A calibrated test gives 0 ± 1 with no ISW effect."),
        _summary(result, "sigma", Detail("On the paper's σ scale (Eq 25)"), "Noise scores 0.80 ± 0.60."),
        _amplitudes(result),
        _rates(result),
    ]
    return Report(
        f"Campaign of {result.skies:,} {settings['field']} {settings['survey']} skies, "
        f"ℓ = {settings['lmin']}–{settings['lmax']}",
        _verdict(result),
        [*tables, _failures(result)] if result.failures else tables,
        [*_earlier_method(result), *_assumptions(result)],
    )


def _earlier_method(result: Campaign) -> list[str]:
    version, method = result.settings.get("version"), result.settings.get("method", 1)
    note = f"isw {version} ran these skies with method {method}. Today's method, {METHOD}, differs."
    return [] if method == METHOD else [note]


def _summary(result: Campaign, quantity: str, title: str, *notes: str) -> Table:
    """The mean and spread of ``z``, ``sigma`` or ``pvalue``, laid out as the paper's Tables 3 and 4."""
    moments = attrgetter(quantity, f"{quantity}_spread")
    rows = [
        (TEST_NAMES[test], *_cells(lambda **case: moments(result.summary(test, **case))))  # noqa: B023
        for test in result.tests
    ]
    return Table(title, ("Test", *CASE_NAMES), rows, notes)


def _rates(result: Campaign) -> Table:
    rows = [
        (
            # A row that the verdict names is always shown.
            str(TEST_NAMES[test]) if _miscalibrated(result, test) else TEST_NAMES[test],
            *(
                number(result.detection_rate(test, masked=each, level=LEVEL).value, ".1%")
                for each in (False, True)
            ),
            *(_false_positives(result, test, each) for each in (False, True)),
            number(result.roc(test).area, ".3f"),
        )
        for test in result.tests
    ]
    error = (LEVEL * (1 - LEVEL) / result.skies) ** 0.5
    note = f"With no ISW effect these are false positives, and should be {LEVEL:.0%} ± {error:.1%}."
    return Table(
        f"Skies with p ≤ {LEVEL}", ("Test", *CASE_NAMES, "ROC area, masked"), rows, [note], name="rates"
    )


def _cells(moments: Callable[..., tuple[float, float]]) -> list[str]:
    pairs = (moments(isw=isw, masked=masked) for isw, masked in CASES)
    return [
        Cell(f"{mean:z.2f} ± {spread:.2f}".removesuffix(" ± nan"), mean, spread=spread)
        for mean, spread in pairs
    ]


def _amplitudes(result: Campaign) -> Table:
    rows = [
        (name, *_cells(lambda **case: mean_and_spread(result.values(column, **case))))  # noqa: B023
        for name, column in (("Inpainted", "amplitude_value"), ("Exact", "exact_value"))
    ]
    return Table(
        "Amplitude λ", ("Estimator", *CASE_NAMES), rows, ["The truth is 1 with the ISW effect, else 0."]
    )


def _false_positives(result: Campaign, test: str, masked: bool) -> str:
    rate = result.false_positive_rate(test, masked=masked, level=LEVEL).value
    return Cell(f"{'! ' * _is_off(rate, result.skies)}{rate:.1%}", rate)


def _is_off(rate: float, skies: int) -> bool:
    count = round(rate * skies)
    return bool(min(bdtr(count, skies, LEVEL), bdtrc(count - 1, skies, LEVEL)) < IMPLAUSIBLE)


def _miscalibrated(result: Campaign, test: str) -> bool:
    rates = (result.false_positive_rate(test, masked=masked, level=LEVEL).value for masked in (False, True))
    return any(_is_off(rate, result.skies) for rate in rates)


def _verdict(result: Campaign) -> str:
    exact, power = result.summary("exact", isw=True), result.detection_rate("exact", level=LEVEL).value
    off = [TEST_NAMES[test] for test in result.tests if _miscalibrated(result, test)]
    calibration = (
        f"The false-positive rates marked ! are too far from {LEVEL:.0%} to be chance: {'; '.join(off)}."
        if off
        else f"No false-positive rate is further from {LEVEL:.0%} than {result.skies:,} skies allow."
    )
    failed = f" Failed skies, left out of every table: {len(result.failures):,}." if result.failures else ""
    return (
        f"Through the masks the exact amplitude has a mean z of {exact.z:.2f}, and p ≤ {LEVEL} on "
        f"{power:.0%} of the skies with the ISW effect. {calibration}{failed}"
    )


def _failures(result: Campaign) -> Table:
    rows = []
    for error, failures in groupby(result.failures, attrgetter("error")):
        skies = [str(failure.sky) for failure in failures]
        rows.append((error, ", ".join(skies[:5]) + (f" and {len(skies) - 5:,} more" if skies[5:] else "")))
    return Table("Failed skies", ("Error", "Skies"), rows, ["Resuming a saved campaign tries them again."])


def _assumptions(result: Campaign) -> list[str]:
    settings = result.settings
    shares = ", ".join(number(share, ".1%") for share in settings["galaxies_sky_fraction"])
    calibrated = (
        f"On the masked sky the correlation, amplitude and model tests share {settings['simulations']:,} "
        f"null skies, inpainted as the maps are ({settings['threshold']} threshold)."
    )
    return [
        *(f"Galaxies: {tracer}." for tracer in settings["tracers"]),
        f"The {settings['cosmology']} cosmology. The tests are given the true spectra and shot noise.",
        f"nside {settings['nside']}, and sky fractions of {settings['sky_fraction']:.1%} (CMB) and {shares}.",
        *([calibrated] if settings["sky_fraction"] < 1 else []),
        f"Seed {result.seed}.",
    ]


def describe_demo(result: Demo) -> Report:
    found, control = result.detection, result.control
    (tracer,) = found.tracers
    assert found.amplitude and found.exact and control.exact and tracer.bias and tracer.bias_error
    rows = [
        ["Amplitude λ, inpainted", number(1), quoted(found.amplitude)],
        ["Amplitude λ, exact", number(1), quoted(found.exact)],
        [
            "Exact λ with the ISW signal taken out",
            number(0),
            with_error(control.exact.value, control.exact.error),
        ],
        ["Galaxy bias", number(result.true_bias, "g"), with_error(tracer.bias, tracer.bias_error)],
        ["Shot noise (sr)", number(result.true_shot_noise, ".2e"), number(found.shot_noise, ".2e")],
    ]
    note = (
        f"The ISW map's correlation with the true field is {result.map_correlation:.2f} on observed pixels."
    )
    report = describe_detection(found)
    truth = Table("The truth beside the result", ["", "Truth", "Found"], rows, [note], name="truth")
    return replace(
        report, title=f"A simulated Euclid-like sky. {report.title}", tables=[*report.tables, truth]
    )
