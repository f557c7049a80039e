"""Amplitudes, errors and verdicts on contaminated tracers, from skies that isw did not make."""

import subprocess
import sys
from pathlib import Path

import healpy as hp
import numpy as np
import pytest

import isw
from isw.report.content import report_of
from tests.detection.dirty_skies import counted, description, draw, excess, latitude, scores, unrelated_cmb

NSIDE = 32
MASK, NZ = abs(latitude(NSIDE)) > 18, description("euclid")[0]
DUST = 1 / np.maximum(abs(np.sin(np.radians(latitude(NSIDE)))), 0.05)
FAULTS = {
    "clean": lambda rng: 1,
    "ten times the power": lambda rng: 1 + excess("euclid", NSIDE, 10, rng),
    "a quadrupole of 30%": lambda rng: 1 + 0.3 * hp.pix2vec(NSIDE, np.arange(MASK.size))[0] ** 2,
    "extinction": lambda rng: np.exp(-0.03 * DUST),
}


def survey(seed, fault="clean", name="euclid"):
    """The counts, and the CMB with their ISW effect."""
    rng = np.random.default_rng(seed)
    overdensity, signal = draw(name, NSIDE, rng)
    counts = counted(name, (1 + overdensity) * FAULTS[fault](rng), rng)
    return counts, signal + unrelated_cmb("euclid", NSIDE, 96)[seed]


def run(cmb, tracers, **options):
    return isw.detect(cmb, tracers, cmb_mask=MASK, **{"simulations": 0} | options)


def averages(fault, skies=12, **options):
    found = []
    for seed in range(skies):
        rng = np.random.default_rng(seed)
        overdensity, signal = draw("euclid", NSIDE, rng)
        tracer = isw.Tracer(counted("euclid", (1 + overdensity) * FAULTS[fault](rng), rng), MASK, nz=NZ)
        found.append(
            scores(tracer, signal, unrelated_cmb("euclid", NSIDE, 96)[seed % 3 :: 3], MASK, **options)
        )
    return {key: np.mean([each[key] for each in found]) for key in found[0]}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_amplitude_is_one_and_its_errors_hold(fault):
    found = averages(fault)
    assert found["mean"] == pytest.approx(1, abs=0.07)
    assert found["bias"] == pytest.approx(1, abs=0.05)
    assert found["covered"] == pytest.approx(0.68, abs=0.08)
    assert found["null"] ** 0.5 == pytest.approx(1, abs=0.12)
    assert found["flagged"] == (fault != "clean")


def test_weights_that_ignore_the_excess_lose_a_third_of_the_signal_to_noise(monkeypatch):
    right = averages("ten times the power", 4)
    monkeypatch.setattr("isw.tracers.power.MaskedPower.staircase", lambda *_: ((), 0.0))
    blind = averages("ten times the power", 4)
    assert blind["mean"] / blind["error"] < 0.7 * right["mean"] / right["error"]
    assert blind["bias"] > 1.2


def test_the_inpainted_amplitude_is_one_too():
    found = averages("ten times the power", 8, test="amplitude", simulations=32, iterations=20, resamples=0)
    assert found["mean"] == pytest.approx(1, abs=0.1)


def test_the_verdict_names_the_excess_and_what_it_cost():
    (clean, cmb), (dirty, _) = survey(0), survey(0, "ten times the power")
    fine, costly = (run(cmb, isw.Tracer(each, MASK, nz=NZ)) for each in (clean, dirty))
    step = costly.tracers[0].excess[0]
    assert (step.lmin, step.lmax) == (2, pytest.approx(19, abs=2))
    assert step.ratio == pytest.approx(10, rel=0.4)
    lost = 1 - fine.exact.error / costly.exact.error
    assert costly.signal_to_noise_lost == pytest.approx(lost, abs=0.06)
    assert f"cost {costly.signal_to_noise_lost:.0%} of the signal" in report_of(costly).verdict
    assert "Excess" not in report_of(fine).verdict


def test_a_contaminant_that_two_tracers_share_is_found_in_their_cross_power():
    means, errors = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        bins = isw.survey_preset("euclid").split(2)
        sky, shared = isw.simulate(bins, 16, rng=seed), excess("euclid", 16, 100, rng, lmax=15)
        skies, row = [sky.cmb, sky.cmb_without_isw], []
        for second in (shared, excess("euclid", 16, 100, rng, lmax=15)):
            maps = sky.galaxies * (1 + np.array([shared, second]))
            tracers = [
                isw.Tracer(each, sky.cmb_mask, shot_noise=part.shot_noise)
                for each, part in zip(maps, bins, strict=True)
            ]
            row.append(isw.detect(skies, tracers, sky.spectra, cmb_mask=sky.cmb_mask, simulations=0))
        errors.append([each[0].exact.error for each in row])
        means.append(row[0][0].exact.value - row[0][1].exact.value)
    assert np.mean(means) == pytest.approx(1, abs=0.15)
    assert np.mean(errors, 0)[0] < np.mean(errors, 0)[1]


def test_shared_noise_is_reported_only_for_common_sources():
    rng = np.random.default_rng(3)
    overdensity, signal = draw("quasars", NSIDE, rng)
    (nz, bias, _), cmb = description("quasars"), signal + unrelated_cmb("euclid", NSIDE, 96)[0]
    first, second, third = (counted("quasars", (1 + overdensity) / 2, rng) for _ in range(3))

    def shared(*maps):
        result = run(cmb, [isw.Tracer(each, MASK, nz=nz, bias=bias) for each in maps])
        return [
            float(said.split(" noise of ")[1].split()[0]) for said in result.assumptions if "share a" in said
        ]

    assert shared(first, second) == []
    assert shared(first + second, second + third) == [pytest.approx(0.5 / 2.5e5, rel=0.25)]
    assert shared(first, first + second + third) == [pytest.approx(2 / 3 / 2.5e5, rel=0.25)]
    assert shared(first, first + second + third)[0] <= 1.01 * 2 / 3 / 2.5e5


def test_a_given_bias_stays_fixed_unless_its_amplitude_is_to_be_fitted():
    counts, cmb = survey(1)
    table = (NZ[0], np.full(len(NZ[0]), 1.25))
    fixed, free, tight = (
        run(cmb, isw.Tracer(counts, MASK, nz=NZ, bias=table, **options))
        for options in ({}, {"fit_bias": True}, {"bias_prior": 0.002})
    )
    assert fixed.bias is None
    assert "times what was assumed" in fixed.doubts[0]
    assert report_of(fixed).verdict.startswith(fixed.doubts[0])
    assert free.bias == pytest.approx(0.8, abs=0.04)
    assert tight.bias == pytest.approx(1, abs=0.03)
    assert free.exact.value == pytest.approx(1.25 * fixed.exact.value, rel=0.07)


def test_the_stated_sensitivities_are_what_stating_the_effects_does():
    counts, cmb = survey(2, name="quasars")
    nz, planck = description("quasars")[0], isw.as_cosmology("planck18")
    rising = (nz[0], 1 / np.interp(nz[0], planck.z, planck.growth))
    plain, *others = (
        run(5 * cmb, isw.Tracer(counts, MASK, nz=nz, **options), check=False)
        for options in ({}, {"bias": rising, "fit_bias": True}, {"magnification": 0.2})
    )
    for stated, other in zip(plain.sensitivities, others, strict=True):
        assert stated.shift / plain.exact.value == pytest.approx(
            other.exact.error / plain.exact.error - 1, abs=0.06
        )
    assert "Assuming a constant bias" in report_of(plain).verdict


def test_a_weak_result_is_inconclusive():
    counts, _ = survey(3, name="2mpz")
    result = run(unrelated_cmb("euclid", NSIDE, 96)[3], isw.Tracer(counts, MASK, nz=description("2mpz")[0]))
    assert "inconclusive" in report_of(result).verdict


@pytest.mark.parametrize(
    ("name", "frame", "shape"),
    [("ecliptic_latitude", "E", np.abs), ("galactic_latitude", "G", np.abs), ("declination", "C", np.square)],
)
def test_a_tracers_own_built_in_template_removes_its_trend(name, frame, shape):
    counts, cmb = survey(4)
    overdensity, trend = counts / counts.mean() - 1, shape(latitude(NSIDE, frame) / 90)
    clean, trended = (
        run(cmb, isw.Tracer(each, MASK, nz=NZ, templates=name))
        for each in (overdensity, overdensity + 0.05 * trend)
    )
    assert trended.exact.value == pytest.approx(clean.exact.value, abs=1e-3)
    assert trended.settings["templates"] == []
    assert trended.template_shifts


def test_a_template_left_in_gives_the_run_without_it():
    counts, cmb = survey(5, "extinction")
    tracer = isw.Tracer(counts, MASK, nz=NZ)
    (shift,), without = run(cmb, tracer, templates={"dust": DUST}).template_shifts, run(cmb, tracer).exact
    assert (shift.amplitude_without, shift.z_without) == pytest.approx((without.value, without.z), rel=1e-3)


def test_a_tracers_own_range_is_that_range_of_the_analysis():
    counts, cmb = survey(6)
    own, whole = (
        run(cmb, isw.Tracer(counts, MASK, nz=NZ, bias=1, lmin=8, lmax=40)),
        run(cmb, isw.Tracer(counts, MASK, nz=NZ, bias=1), lmin=8, lmax=40),
    )
    assert (own.exact.value, own.exact.error) == pytest.approx(
        (whole.exact.value, whole.exact.error), rel=0.02
    )
    with pytest.raises(isw.InputError, match="no multipole within"):
        run(cmb, isw.Tracer(counts, MASK, nz=NZ, lmin=30), lmax=20)


def test_the_isw_map_of_a_dirty_tracer_has_the_error_that_it_states():
    simulator, ratios = isw.Simulator("euclid", 16), []
    for seed in range(8):
        sky, rng = simulator.draw(seed), np.random.default_rng(seed)
        counts = sky.galaxies * (1 + excess("euclid", 16, 30, rng, lmax=9))
        field = isw.reconstruct_isw(counts, sky.spectra, galaxies_mask=sky.galaxies_mask, draws=16, rng=1)
        truth = hp.alm2map(hp.map2alm(sky.isw, 32), 16)
        ratios.append(np.mean((field.map - truth) ** 2) / np.mean(field.error_map**2))
    assert np.mean(ratios) == pytest.approx(1, abs=0.35)


def test_null_maps_that_share_a_sky_or_scatter_too_little_are_refused():
    (counts, cmb), nulls, rng = survey(7), unrelated_cmb("euclid", NSIDE, 96), np.random.default_rng(0)
    tracer, quick = isw.Tracer(counts, MASK, nz=NZ), {"iterations": 2, "resamples": 0, "lmax": 20}
    for maps in (nulls[[0] * 10], nulls[np.arange(20) % 5] + rng.normal(size=(20, MASK.size))):
        with pytest.raises(isw.InputError, match="same CMB sky"):
            run(cmb, tracer, simulations=maps, **quick)
    few, closed = (
        run(cmb, tracer, simulations=isw.SkyMap(nulls[10:20], unit="uK"), **quick),
        run(cmb, tracer, **quick),
    )
    assert 0 < few.exact.z < 0.95 * few.exact.value / few.exact.error
    assert few.exact.value == pytest.approx(closed.exact.value)


def test_a_grid_prints_amplitudes_tracers_and_null_tests(capsys):
    (counts, cmb), (other, _) = survey(9), survey(9, "ten times the power")
    tracers = [
        isw.Tracer(each, MASK, nz=NZ, name=name) for each, name in ((counts, "clean"), (other, "dirty"))
    ]
    grid = run([cmb], tracers, ranges=[(2, 20), (5, 40)], null_tests=True)
    isw.show(grid)
    printed, (last,) = capsys.readouterr().out, grid.detections[1]
    for outcome in (last.exact, last.tracers[1].exact, last.null_tests[0]):
        assert f"{outcome.value:.2f} ± " in printed
    assert "2 dirty" in printed


def test_the_bootstrap_is_printed_only_on_a_full_sky(capsys, tmp_path):
    sky = isw.simulate("euclid", 8, rng=1)
    for mask, shown in ((None, True), (sky.cmb_mask, False)):
        result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=mask, simulations=20, rng=1)
        isw.show(result)
        assert ("Bootstrap p" in capsys.readouterr().out) == shown
        isw.write_report(result, tmp_path / "page.html")
        assert ("Bootstrap p" in (tmp_path / "page.html").read_text("utf-8")) == shown


def test_an_observed_sky_serves_every_run_with_one_transform(monkeypatch):
    counts, cmb = survey(8)
    direct = run(cmb, counts, nz=NZ, galaxies_mask=MASK, templates=[DUST])
    skies = [isw.observe(each, MASK, templates=[DUST]) for each in (cmb, counts)]
    assert isw.detect(*skies, nz=NZ, simulations=0).exact.value == pytest.approx(direct.exact.value, rel=1e-9)
    plain = [isw.observe(each, MASK) for each in (cmb, counts)]
    first = isw.detect(*plain, nz=NZ, simulations=0)
    monkeypatch.setattr("isw.harmonics.masked.footprint.analyse", None)
    assert isw.detect(*plain, nz=NZ, bias=1, simulations=0).exact.z == pytest.approx(first.exact.z, abs=0.01)


def test_planck_lensing_and_galaxies_on_the_real_sky(data, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "planck_lensing.py"
    subprocess.run([sys.executable, script, data.parent, tmp_path, "0"], check=True, capture_output=True)
    narrowed, joint = (isw.load_result(tmp_path / f"{name}.json") for name in ("narrowed", "joint"))
    assert narrowed.exact.z > 3.2
    assert narrowed.exact.value == pytest.approx(1, abs=0.25)
    assert all(abs(test.z) < 3 for test in joint.null_tests)
    clean_errors = {"CatWISE": 0.56, "Gaia": 0.60, "CMASS": 0.70}
    for tracer in joint.tracers:
        assert abs(tracer.exact.value - 1) < 2 * tracer.exact.total_error
        assert tracer.exact.total_error > 0.8 * clean_errors.get(tracer.name, 0)
    assert abs(joint.exact.value - narrowed.exact.value) < joint.exact.total_error
