"""Subtracting the ISW field, on simulated skies whose galaxies do trace it."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import isw
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import pixel_window

NSIDE, SKIES = 8, 200
AFTER = "map, ISW subtracted"


@pytest.fixture(scope="module")
def simulator():
    """Euclid with an ISW effect 1.8 times too large, so that a wrong null is plain on 200 skies."""
    spectra = isw.Simulator("euclid", NSIDE).spectra
    louder = isw.Spectra(tt=spectra.tt, gg=spectra.gg, gt=1.8 * spectra.gt)
    return isw.Simulator("euclid", NSIDE, spectra=louder)


def field_of(sky, **options):
    options = {"galaxies_mask": sky.galaxies_mask, "shot_noise": sky.shot_noise, "rng": 0} | options
    return isw.reconstruct_isw(sky.galaxies, sky.spectra, check=False, **options)


@pytest.fixture(scope="module")
def skies(simulator):
    """CMB maps, and the field of each one's galaxies. The fields share one set of errors."""
    drawn = [simulator.draw(seed) for seed in range(SKIES)]
    first = field_of(drawn[0])
    fields = [field_of(sky, draws=1) for sky in drawn]
    return np.array([sky.cmb for sky in drawn]), [moved(first, each.modes - first.modes) for each in fields]


def moved(field, change):
    return dataclasses.replace(field, modes=field.modes + change, draws=field.draws + change)


@pytest.fixture(scope="module")
def results(simulator, skies):
    """The fields are taken out by hand, so that one stack shares its isotropic skies."""
    maps = np.array([cmb - field.map for cmb, field in zip(*skies, strict=True)])
    field = moved(skies[1][0], -skies[1][0].modes)
    options = {"cl": simulator.spectra.tt, "simulations": 2000, "realisations": 16, "check": False}
    return isw.large_angle_anomalies(maps, simulator.cmb_mask, subtract=field, rng=0, **options)


def uniformity(results, treatment, name):
    found = [result.treatments[treatment] for result in results]
    pvalues = [each.joint_pvalue if name == "joint" else each.pvalues[name] for each in found]
    return stats.kstest(pvalues, "uniform").pvalue


def test_the_reduced_null_is_calibrated(results):
    for name in [*results[0].treatments[AFTER].pvalues, "joint"]:
        assert uniformity(results, AFTER, name) > 0.002, name


@pytest.mark.parametrize("name", ["correlation", "variance", "power2", "joint"])
def test_an_unreduced_null_is_not(results, name):
    assert uniformity(results, "map", name) < 1e-4


def test_the_posterior_needs_the_reduced_null_too(simulator, skies):
    maps, fields = skies
    before = isw.multipole_posterior(maps, cl=simulator.spectra.tt, check=False)
    masked = isw.multipole_posterior(maps, simulator.cmb_mask, cl=simulator.spectra.tt, check=False)

    def mean_square(posteriors):
        """Of the modes, in units of their variance under the null."""
        total = posteriors[0].covariance + np.diag(np.repeat(posteriors[0].cl[2:4], [5, 7]))
        return np.mean([each.mean @ np.linalg.solve(total, each.mean) for each in posteriors]) / 12

    after = list(map(isw.subtract_isw, before, fields))
    assert mean_square(after) == pytest.approx(1, abs=0.09)
    assert mean_square([dataclasses.replace(each, cl=before[0].cl) for each in after]) < 0.7
    # Where both maps have gaps, the two errors overlap, and their sum is a little too large.
    assert 0.8 < mean_square(list(map(isw.subtract_isw, masked, fields))) < 1


def test_an_anomaly_that_is_isw_goes_away(simulator):
    sky = simulator.draw(0)
    field = field_of(sky)
    planar = np.zeros_like(field.modes)
    planar[14] = 800
    louder = moved(field, planar)
    options = {"mask": sky.cmb_mask, "cl": sky.spectra.tt, "check": False}
    cmb = sky.cmb + synthesise(planar * per_mode(pixel_window(NSIDE, 2 * NSIDE)), NSIDE)
    found, expected = (
        isw.large_angle_anomalies(each, subtract=its, simulations=500, rng=0, **options).treatments
        for each, its in ((cmb, louder), (sky.cmb, field))
    )
    assert found["map"].pvalues["planarity"] < 0.02
    assert found[AFTER].pvalues == pytest.approx(expected[AFTER].pvalues, abs=0.005)
    found, expected = (
        isw.subtract_isw(isw.multipole_posterior(each, **options), its).mean
        for each, its in ((cmb, louder), (sky.cmb, field))
    )
    assert found == pytest.approx(expected, abs=1)


def test_the_galaxies_gaps_widen_the_result(simulator):
    sky = simulator.draw(1)
    field, posterior = field_of(sky), isw.multipole_posterior(sky.cmb, cl=sky.spectra.tt)
    added = isw.subtract_isw(posterior, field).covariance - posterior.covariance
    assert np.diag(added) == pytest.approx(field.draws[:, 4:16].var(axis=0), rel=0.1)

    one_mode = {"a20": lambda modes: modes[:, 0]}
    result = isw.large_angle_anomalies(
        sky.cmb, cl=sky.spectra.tt, subtract=field, statistics=one_mode, simulations=512, rng=0
    )
    before, after = (each.statistics["a20"] for each in result.treatments.values())
    assert before.posterior.deviation < 0.05 * after.posterior.deviation
    # The realisations have the isotropic prior, which shrinks that error.
    prior = sky.spectra.tt[2] - field.traced[2]
    gain = prior / (prior + np.diag(added)[:5].mean())
    assert after.posterior.deviation**2 == pytest.approx(
        gain**2 * added[0, 0] + (1 - gain) ** 2 * prior, rel=0.2
    )


def test_the_fields_frame_does_not_matter(simulator):
    sky = simulator.draw(2)
    posterior = isw.multipole_posterior(sky.cmb, cl=sky.spectra.tt)
    first, second = (
        isw.subtract_isw(posterior, field_of(sky, frame=frame, draws=2)) for frame in ("galactic", "ecliptic")
    )
    assert second.mean == pytest.approx(first.mean, abs=0.05)


def test_subtractions_that_cannot_be_right_are_refused(simulator):
    sky = simulator.draw(3)
    field, posterior = field_of(sky, draws=2), isw.multipole_posterior(sky.cmb, cl=sky.spectra.tt)
    with pytest.raises(isw.InputError, match="has had an ISW field subtracted"):
        isw.subtract_isw(isw.subtract_isw(posterior, field), field)
    with pytest.raises(isw.InputError, match="more power at l = 2"):
        isw.subtract_isw(posterior, dataclasses.replace(field, traced=10 * field.traced))


def test_the_command_shows_everything_before_and_after(run_isw, tmp_path):
    sky, (redshifts, counts) = isw.simulate("2mass", 16, rng=0), isw.survey_preset("2mass").nz
    for name in ("cmb", "cmb_mask", "galaxies"):
        np.save(tmp_path / f"{name}.npy", getattr(sky, name))
    np.savetxt(tmp_path / "nz.txt", np.c_[redshifts, counts])
    common = [
        "multipoles",
        "--cmb",
        "cmb.npy",
        "--cmb-mask",
        "cmb_mask.npy",
        "--galaxies",
        "galaxies.npy",
        "--nz",
        "nz.txt",
    ]
    wider = [
        "--subtract-isw",
        "--anomalies",
        "--simulations",
        "200",
        "--samples",
        "1000",
        "--nside",
        "8",
        "--json",
        "out.json",
    ]
    run = run_isw(*common, *wider)
    assert run.returncode == 0, run.stderr
    assert "Any of these" in run.stdout
    result = isw.Anomalies.load(tmp_path / "out.json")
    assert (
        list(result.treatments)
        == list(result.large_angles.treatments)
        == ["masked", "masked, ISW subtracted"]
    )
    assert "add --subtract-isw" in run_isw(*common).stderr
    paper = [
        "--subtract-isw",
        "--physics",
        "paper",
        "--samples",
        "100",
        "--nside",
        "8",
        "--json",
        "paper.json",
    ]
    assert run_isw(*common, *paper).returncode == 0
    notes = isw.Anomalies.load(tmp_path / "paper.json").treatments["masked, ISW subtracted"].notes
    assert any(note.startswith("Linear theory") for note in notes)


def test_doubts_about_the_galaxies_reach_what_is_left(simulator):
    sky = simulator.draw(0)
    field = dataclasses.replace(field_of(sky, draws=4), doubts=("Check the galaxies' mask.",))
    quick = {"simulations": 100, "realisations": 4}
    result = isw.multipole_analysis(
        sky.cmb, subtract=field, cl=sky.spectra.tt, samples=100, large_angles=quick, rng=0
    )
    for found in (result, result.large_angles):
        assert [each.doubts for each in found.treatments.values()] == [(), field.doubts]
