import subprocess
import sys
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.projections.geo import MollweideAxes
from matplotlib.text import Text

import isw
from isw import plots
from isw.report.figures import figures_of
from isw.report.plots import sphere, style
from tests.report.kinds import MAKERS, SURVEY, detected, example, sky

SOURCE = (90.0, 30.0)
SOURCE_PLACE = (-0.9148, 0.4040)
"""Left of centre and north of the equator: (−cos θ, sin θ), where 2θ + sin 2θ = π sin 30°."""


def source_map(nside, longitude, latitude):
    directions = np.transpose(hp.pix2vec(nside, np.arange(12 * nside**2)))
    return np.exp(60 * (directions @ hp.ang2vec(longitude, latitude, lonlat=True) - 1))


def place_of(ax, chosen):
    """The middle of the chosen pixels of an image, in the axes' coordinates."""
    rows, columns = np.nonzero(chosen)
    left, right, bottom, top = ax.images[0].get_extent()
    height, width = chosen.shape
    return left + (right - left) * (columns.mean() + 0.5) / width, top + (bottom - top) * (
        rows.mean() + 0.5
    ) / height


def peak_of(ax):
    image = ax.images[0].get_array()
    return place_of(ax, (image > 0.9 * image.max()).filled(False))


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label() == label)
    return found


def test_a_source_is_drawn_left_of_centre_and_north():
    figure = plots.sky_map(isw.SkyMap(source_map(32, *SOURCE), frame="ecliptic", unit="mK"), limits=(0, 1))
    canvas, ax = FigureCanvasAgg(figure), figure.axes[0]
    canvas.draw()
    picture = np.asarray(canvas.buffer_rgba())[::-1, : int(ax.bbox.x1)].astype(int)
    rows, columns = np.nonzero(picture[..., 0] - picture[..., 2] > 150)  # Only the scale's top is yellow.
    assert columns.mean() < ax.bbox.intervalx.mean() and rows.mean() > ax.bbox.intervaly.mean()
    np.testing.assert_allclose(
        ax.transData.inverted().transform((columns.mean(), rows.mean())), SOURCE_PLACE, atol=0.03
    )
    assert "Ecliptic" in [text.get_text() for text in ax.texts]
    assert figure.axes[1].get_ylabel() == "mK"


@given(st.floats(-179, 179), st.floats(-80, 80))
def test_the_projection_is_matplotlibs_mirrored(longitude, latitude):
    x, y = MollweideAxes.MollweideTransform(1).transform(np.radians([[longitude, latitude]]))[0] / np.sqrt(2)
    np.testing.assert_allclose(
        sphere.project(hp.ang2vec(longitude, latitude, lonlat=True)), (-x, y), atol=2e-3
    )


def test_masked_values_do_not_reach_the_picture():
    values, mask = sky().cmb, sky().cmb_mask
    clean, dirty = (
        plots.sky_map(each, mask).axes[0].images[0] for each in (values, np.where(mask, values, 1e9))
    )
    assert clean.get_clim() == dirty.get_clim()
    np.testing.assert_array_equal(clean.get_array().filled(0), dirty.get_array().filled(0))
    # The projection keeps areas.
    assert clean.get_array().count() / sphere.raster()[0].sum() == pytest.approx(mask.mean(), abs=0.005)


def test_a_tracer_in_another_frame_is_drawn_in_the_cmb_frame():
    turn = hp.Rotator(coord="GC")
    galaxies = source_map(8, *turn(*SOURCE, lonlat=True)) + np.random.default_rng(0).normal(0, 0.01, 768)
    hole = source_map(8, *turn(300, -30, lonlat=True)) > 0.1
    tracer = isw.Tracer(isw.SkyMap(np.where(hole, np.nan, galaxies), frame="equatorial"))
    _, _, masked, filled, *_ = plots.inpainted_maps(detected(galaxies=[tracer], check=False)).axes
    np.testing.assert_allclose(peak_of(filled), SOURCE_PLACE, atol=0.04)
    gap = masked.images[0].get_array().mask & ~filled.images[0].get_array().mask
    np.testing.assert_allclose(place_of(masked, gap), (0.61, -0.404), atol=0.04)


def test_previews_are_the_maps_that_were_tested():
    cmb = hp.alm2map(hp.almxfl(hp.map2alm(sky().cmb, lmax=12), np.arange(13) > 1), 16)
    result = isw.detect(cmb, hp.ud_grade(sky().galaxies, 16), lmax=16, check=False, rng=0)
    expected = isw.modes_from_alm(hp.map2alm(cmb, lmax=16, iter=0), 16)
    np.testing.assert_allclose(result.previews[0].modes, expected, atol=2e-3 * np.abs(expected).max())
    np.testing.assert_array_equal(example("detection").previews[0].observed, sky().cmb_mask)


def test_each_map_of_a_stack_has_its_own_preview_and_shares_the_rest():
    first, second = detected([sky().cmb, -sky().cmb])
    np.testing.assert_allclose(first.previews[0].modes, -second.previews[0].modes)
    assert first.previews[0].switches is second.previews[0].switches
    assert first.previews[1] is second.previews[1]


def test_the_isw_map_drawn_is_the_results():
    result = example("detection")
    inside, directions = sphere.raster()
    drawn = plots.isw_map(result).axes[0].images[0].get_array()[inside]
    assert np.corrcoef(drawn, hp.get_interp_val(result.isw_map, *hp.vec2ang(directions)))[0, 1] > 0.98


def test_the_observed_line_lies_z_deviations_into_the_null():
    result = example("detection")
    axes = {ax.get_xlabel(): ax for ax in plots.null_distributions(result).axes}
    assert line(axes["Amplitude λ"], "Observed").get_xdata()[0] == result.amplitude.value
    for name, outcome in {
        "Exact cut-sky amplitude λ": result.exact,
        "Spectra Δχ² (K3)": result.estimators["spectra"].model,
    }.items():
        x, density = line(axes[name], "Null, in closed form").get_data()
        assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)
        centre = np.trapezoid(x * density, x)
        spread = np.trapezoid((x - centre) ** 2 * density, x) ** 0.5
        assert (line(axes[name], "Observed").get_xdata()[0] - centre) / spread == pytest.approx(
            outcome.z, rel=2e-3
        )
        assert centre == pytest.approx(0, abs=1e-6) if "λ" in name else centre < -spread


def test_the_cross_spectrum_and_its_theory_share_a_scale():
    binned, ax = example("detection").cross_spectrum, Figure().add_subplot()
    assert plots.cross_spectrum(example("detection"), ax=ax) is ax.figure
    np.testing.assert_allclose(line(ax, "Theory, λ = 1").get_ydata(), binned.centres * binned.theory[0])
    np.testing.assert_allclose(
        ax.containers[0].lines[0].get_ydata().astype(float), binned.centres * binned.values[0]
    )


def points(ax):
    """The x, y and error of each point with a vertical bar."""
    bars = [segment for each in ax.containers for segment in each.lines[2][0].get_segments()]
    return np.transpose([(low[0], (low[1] + high[1]) / 2, (high[1] - low[1]) / 2) for low, high in bars])


def test_the_signal_by_scale_recovers_the_isw_effect_with_more_tracers_than_modes():
    # The field that is added is the late ISW effect, which in this physics is the whole signal.
    sky = isw.simulate(replace(SURVEY, physics="paper").split(24, photo_z=0.03), 8, rng=1)
    tracers = [isw.Tracer(each) for each in sky.galaxies]
    predicted = isw.reconstruct_isw(tracers, sky.spectra, draws=1, rng=1).map
    pair = isw.detect([sky.cmb + predicted, sky.cmb], tracers, sky.spectra, simulations=0)
    (_, with_more, errors), (_, as_it_is, _) = (points(plots.signal_by_scale(each).axes[0]) for each in pair)
    np.testing.assert_allclose(with_more - as_it_is, 1, atol=0.05)
    assert np.sum(errors**-2) ** -0.5 == pytest.approx(pair[0].exact.error, rel=0.2)


@pytest.mark.parametrize("count", [1, 5, 64])
def test_each_tracer_has_its_own_panel_and_point(count):
    one = example("demo").detection
    tracers = tuple(
        replace(one.tracers[0], name=f"bin {index}", exact=replace(one.exact, value=index / 10))
        for index in range(count)
    )
    result = replace(one, tracers=tracers, previews=one.previews[:1] + one.previews[1:] * count)
    power = plots.tracer_power(result)
    assert [ax.get_title() for ax in power.axes] == [each.name for each in tracers]
    np.testing.assert_allclose(points(power.axes[-1])[1], tracers[-1].power.measured)
    (ax,) = plots.tracer_amplitudes(result).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == [*(each.name for each in tracers), "All"]
    np.testing.assert_allclose(
        ax.lines[0].get_xdata().astype(float), [*np.arange(count) / 10, one.exact.value]
    )
    assert power.get_figheight() < 30


def test_an_isw_field_reports_its_maps_own_rms():
    result = example("isw_field")
    row = result.tables()["summary"][-1]
    # The maps are pixel averages, which lowers their rms by a few per cent at this nside.
    assert row["Map (µK)"] == pytest.approx(result.map.std(), rel=0.08)
    assert row["Error (µK)"] == pytest.approx(np.mean(result.error_map**2) ** 0.5, rel=0.12)
    assert row["Correlation"] == pytest.approx(np.corrcoef(result.map, sky().isw)[0, 1], abs=0.12)


def test_a_flat_spectrum_is_drawn_flat():
    result = example("power_spectrum")
    bins = map(np.arange, result.lower, result.upper + 1)
    flat = replace(result, values=np.array([np.mean(2 * np.pi / (ell * (ell + 1))) for ell in bins]))
    np.testing.assert_allclose(
        plots.bandpowers(flat).axes[0].containers[0].lines[0].get_ydata().astype(float), 1
    )


def test_the_roc_curve_has_the_campaigns_area():
    result = example("campaign")
    for ax, masked in zip(plots.roc_curves(result, "exact").axes, (False, True), strict=True):
        x, y = ax.lines[-1].get_data()
        assert np.trapezoid(y, x) == pytest.approx(result.roc("exact", masked=masked).area)


def test_the_ecliptic_and_the_axes_are_where_they_belong():
    result = example("multipoles")
    (ax,) = plots.multipole_vectors(result, "full sky").axes
    north_pole = sphere.project(hp.ang2vec(96.38, 29.81, lonlat=True))
    np.testing.assert_allclose(line(ax, "Ecliptic poles").get_xydata()[0], north_pole, atol=1e-3)
    curve = line(ax, "Ecliptic").get_xydata()
    equinox = sphere.project(hp.ang2vec(96.34, -60.19, lonlat=True))
    assert np.nanmin(np.hypot(*(curve - equinox).T)) < 0.01
    assert np.nanmax(np.abs(np.diff(curve[:, 0]))) < 0.1
    axis = result.treatments["full sky"].multipoles[3].axis
    np.testing.assert_allclose(line(ax, "ℓ = 3 axis").get_data(), sphere.project(np.array([axis, -axis])))


@pytest.mark.parametrize("kind", MAKERS)
def test_every_axis_is_labelled(kind):
    for title, figure, _ in figures_of(example(kind)):
        framed = [ax for ax in figure.axes if ax.axison]
        assert all(ax.get_xlabel() or ax.get_ylabel() for ax in framed), title
        assert not framed or framed[0].get_ylabel(), title


@given(st.text("$\\_^{}a\n", min_size=1))
def test_a_name_is_never_read_as_mathematics(name):
    text = Text(text=style.literal(name))
    assert text._preprocess_math(text.get_text()) == (
        " " * name.startswith("_") + name.replace("\n", "?"),
        False,
    )


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda: plots.roc_curves(example("forecast")), "needs one Campaign"),
        (lambda: plots.roc_curves(example("campaign"), "best"), "exact"),
        (lambda: plots.isw_map(example("detection_grid").detections[0][0]), "no theory"),
        (lambda: plots.needlets(example("demo").detection), "estimators='needlets'"),
        (lambda: plots.posteriors(example("multipoles"), ax=Figure().add_subplot()), "one panel"),
        (lambda: plots.multipole_vectors(example("multipoles"), ells=[4]), "not fitted"),
        (lambda: plots.sky_map(np.ones((2, 48))), "not a stack"),
    ],
)
def test_what_cannot_be_plotted_is_named(plot, message):
    with pytest.raises(isw.InputError, match=message):
        plot()


def test_figures_show_in_a_notebook_without_pyplot():
    script = (
        "import sys, isw.plots; assert isw.plots.sky_map(list(range(48)))._repr_png_()[1:4] == b'PNG';"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
