"""Which plots each kind of result shows on its page, and how to read them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from isw._base.results import Result
from isw.anomalies.results import Anomalies, LargeAngles
from isw.campaigns.demo import Demo
from isw.campaigns.results import Campaign
from isw.detection.results import Detection, DetectionGrid
from isw.inference.forecast import Forecast
from isw.inference.results import Fit
from isw.multipoles.chain import Chain
from isw.multipoles.posterior import Posterior
from isw.report.plots import (
    bandpowers,
    campaign,
    detection,
    fit,
    large_angles,
    multipoles,
    sky,
    stack,
)
from isw.spectra.power_spectrum import PowerSpectrum
from isw.spectra.results import Bandpowers
from isw.stacking.results import Stack
from isw.stats.bootstrap import Bootstrap
from isw.tracers.isw_field import IswField

_DRAWING = threading.Lock()
"""Matplotlib's settings belong to the whole process, so two threads would restore each other's."""


class Captioned(NamedTuple):
    title: str
    figure: Figure
    caption: str


@contextmanager
def drawing(*styles: Any) -> Iterator[None]:
    """Make and save figures in these matplotlib styles."""
    with _DRAWING, matplotlib.style.context(list(styles)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The tables have the name in full.
        yield


def figures_of(result: Result) -> Iterator[Captioned]:
    match result:
        case Detection():
            yield from _of_detection(result)
        case Demo():
            yield from _of_detection(result.detection)
        case DetectionGrid():
            yield from _of_grid(result)
        case Anomalies():
            yield from _of_multipoles(result)
        case LargeAngles():
            yield from _of_large_angles(result)
        case Posterior() | Chain():
            caption = "The mean and standard deviation of each real mode."
            yield Captioned("Modes", multipoles.fitted_modes(result), caption)
        case Campaign():
            yield from _of_campaign(result)
        case Fit():
            yield from _of_fit(result)
        case IswField():
            caption = "The error is largest where no tracer was observed."
            yield Captioned("The map and its error", sky.isw_field(result), caption)
        case Forecast():
            caption = "The expected z of the exact amplitude, from all multipoles up to each ℓ."
            yield Captioned("Signal to noise", fit.build_up(result), caption)
        case Bootstrap():
            caption = "The statistic in each resample with no correlation, and in the data."
            yield Captioned("Null distribution", detection.null_distributions(result), caption)
        case Stack():
            yield from _of_stack(result)
        case Bandpowers():
            caption = "Auto spectra and spectra with the CMB. Open points mark bands with excess power."
            yield Captioned("Bandpowers", bandpowers.spectra(result), caption)
        case PowerSpectrum():
            yield Captioned("Bandpowers", detection.bandpowers(result), "Horizontal bars span each bin.")


def _of_detection(result: Detection) -> Iterator[Captioned]:
    if result.cross_spectrum and result.cross_spectrum.theory is not None:
        caption = (
            "The bandpowers of all tracers in a few wide bins, with the scatter that no ISW effect gives."
        )
        yield Captioned("The signal by scale", detection.signal_by_scale(result), caption)
    if result.tracer_covariance is not None:
        caption = (
            "Tracers of the same matter share the CMB's chance fluctuations, so their errors are correlated."
        )
        yield Captioned("Amplitude by tracer", detection.tracer_amplitudes(result), caption)
    if any(tracer.power for tracer in result.tracers):
        caption = "The bias is fitted where the model fits. Excess power costs signal, but does not bias λ."
        yield Captioned("Each tracer's power", detection.tracer_power(result), caption)
    caption = "Each statistic on skies with no ISW effect. p is the share to the right of the observed value."
    yield Captioned("Null distributions", detection.null_distributions(result), caption)
    errors = "Errors are the scatter with no ISW effect, and horizontal bars span each bin."
    if result.cross_spectrum:
        caption = (
            f"Bandpowers, corrected for masks, beam and pixels. {errors} Where a few errors dwarf the rest, "
            "the vertical axis turns logarithmic away from zero."
        )
        yield Captioned("Cross spectrum", detection.cross_spectrum(result), caption)
    correlated = f"{errors} Neighbouring bins are correlated, so do not judge the fit by eye."
    if "correlation_function" in result.estimators:
        yield Captioned("Correlation function", detection.correlation_function(result), correlated)
    if "needlets" in result.estimators:
        yield Captioned("Needlets", detection.needlets(result), correlated)
    if result.previews:
        caption = (
            "The large scales of the maps as tested, with the monopole, dipole and any templates removed. "
            "Masked pixels are grey. Structure that follows a mask's edge points to foregrounds."
        )
        yield Captioned("Masked and inpainted maps", sky.inpainted_maps(result), caption)
    if result.isw_modes is not None:
        caption = "The part of the CMB that the inpainted tracers predict. The CMB map plays no part in it."
        yield Captioned("ISW map", sky.isw_map(result), caption)


def _of_grid(result: DetectionGrid) -> Iterator[Captioned]:
    caption = "The points share one sky, so they are not independent."
    yield Captioned("Significance by map and range", detection.grid_significances(result), caption)
    widest = max((row[0] for row in result.detections), key=lambda each: each.lmax - each.lmin)
    shown = f"For {result.maps[0]}, ℓ = {widest.lmin}–{widest.lmax}."
    for title, figure, caption in _of_detection(widest):
        yield Captioned(title, figure, f"{shown} {caption}")


def _of_multipoles(result: Anomalies) -> Iterator[Captioned]:
    caption = "Lines are posteriors given the map. An anomaly is a line far out in a tail of the grey."
    yield Captioned("Posteriors", multipoles.posteriors(result), caption)
    caption = (
        "Multipole vectors and angular-momentum axes at the posterior mean. They have no sign, so each "
        "appears twice. Their uncertainty is not shown, and on a masked sky it can be large."
    )
    yield Captioned("Directions on the sky", multipoles.multipole_vectors(result), caption)
    if result.large_angles:
        yield from _of_large_angles(result.large_angles)


def _of_large_angles(result: LargeAngles) -> Iterator[Captioned]:
    if not all(each.null for each in result.treatments.values()):
        caption = "Lines are over whole skies that keep the observed pixels. The p-values do not test these."
        yield Captioned("Large-angle statistics", multipoles.posteriors(result), caption)
        return
    caption = "Each line is an observed value. Its p-value is the share of the grey null skies beyond it."
    yield Captioned("Large-angle statistics", multipoles.posteriors(result), caption)
    caption = "Neighbouring angles are strongly correlated, so do not judge the fit by eye."
    yield Captioned("Correlation function", large_angles.angular_correlation(result), caption)
    if result.choices.scan:
        caption = "A dip at one ℓmax was chosen from many. Quote the p-value of the whole scan."
        yield Captioned("Scans over ℓmax", large_angles.lmax_scans(result), caption)
    caption = (
        f"The variance within discs of radius {result.choices.disc_degrees:g}°, over the observed pixels."
    )
    yield Captioned("Local variance", large_angles.local_variance(result), caption)


def _of_fit(result: Fit) -> Iterator[Captioned]:
    caption = "All other parameters are marginalised. The shades hold 68% and 95% of the posterior."
    yield Captioned("Posterior", fit.contours(result), caption)
    caption = "Bands are correlated, so judge the fit by its χ². Shot noise that was subtracted is not shown."
    for temperature, title in ((True, "Best fit to the ISW effect"), (False, "Best fit to the tracers")):
        if any(each.with_temperature == temperature for each in result.spectra):
            yield Captioned(title, fit.best_fit(result, temperature=temperature), caption)


def _of_campaign(result: Campaign) -> Iterator[Captioned]:
    caption = "The nearer the top left, the more powerful the test. Bands are 68% intervals of the true rate."
    yield Captioned("ROC curves", campaign.roc_curves(result), caption)
    caption = "On the masked sky. With no ISW effect, a calibrated test follows the unit Gaussian."
    yield Captioned("Significance from sky to sky", campaign.significances(result), caption)
    if result.null_k4 is not None:
        caption = (
            "The amplitude over its full-sky error, on inpainted skies with no ISW effect. "
            "The tests take their errors from these skies, and do not assume the Gaussian."
        )
        yield Captioned("The null after inpainting", campaign.null_histogram(result), caption)


def _of_stack(result: Stack) -> Iterator[Captioned]:
    if result.filter != "profile":
        caption = (
            "The radii are correlated, and one of many leaves the bands more often than one alone would."
        )
        yield Captioned("By radius", stack.stack_by_radius(result), caption)
    caption = "The mean temperature in rings about the objects. Neighbouring rings are correlated."
    yield Captioned("Profile", stack.stack_profile(result), caption)
    if result.image is not None:
        caption = "The mean patch about the objects. Circles mark the filter at its most extreme radius."
        yield Captioned("Stacked image", stack.stack_image(result), caption)
