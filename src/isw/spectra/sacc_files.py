"""Bandpowers in SACC files, through the `sacc` library."""

import json
import os
import string
from collections import Counter
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import numpy as np

from isw._base.errors import InputError
from isw._base.files import atomic_output
from isw._base.results import plain, restored
from isw._base.sacc_files import load_sacc, sacc_library
from isw._base.types import Array, FilePath
from isw._base.units import MICROKELVIN, unit_name
from isw._base.version import VERSION
from isw.harmonics.modes import with_length
from isw.spectra.results import Bandpowers, TracerKind, TracerRecord, check_covariance
from isw.theory.curves import Curve, redshift_distribution

QUANTITIES: dict[TracerKind, str] = {
    "temperature": "cmb_temperature",
    "galaxies": "galaxy_density",
    "lensing": "cmb_convergence",
}
DATA_TYPES: dict[str, tuple[TracerKind, ...]] = {
    "cl_00": (),
    "galaxy_density_cl": ("galaxies", "galaxies"),
    "cmbGalaxy_temperatureDensity_cl": ("temperature", "galaxies"),
    "cmbGalaxy_convergenceDensity_cl": ("lensing", "galaxies"),
    "cmb_temperatureConvergence_cl": ("temperature", "lensing"),
    "cmb_convergence_cl": ("lensing", "lensing"),
}
"""The data types that have a theory here, with the kinds of tracer that each name implies."""
HIGHEST_MULTIPOLE = 3 * 8192


def read_bandpowers(path: FilePath) -> Bandpowers:
    """Read the spectra of galaxies, CMB lensing and their product with the temperature from a SACC file.

    Other data, such as shear or correlation functions, are left out, and the result's `assumptions` say so.
    Beams that the file states become part of the windows, and temperature is converted to µK.

    Parameters
    ----------
    path : str or path
        A SACC file in any layout that the `sacc` library reads. It needs a covariance, and an n(z) for
        each galaxy sample.

    Returns
    -------
    Bandpowers

    Examples
    --------
    >>> import pathlib, tempfile, isw
    >>> survey = isw.survey_preset("euclid")
    >>> sky = isw.simulate(survey, 8, rng=1)
    >>> measured = isw.bandpowers(sky.cmb, sky.galaxies, nz=survey.nz, galaxies_mask=sky.galaxies_mask)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     measured.save_sacc(path := pathlib.Path(folder, "bandpowers.fits"))
    ...     isw.read_bandpowers(path).names
    ('T', 'galaxies')
    """
    label, file = os.fspath(path), load_sacc(path)
    kinds = _kinds(file)
    usable = np.array([_has_theory(point, kinds) for point in file.data], bool)
    left_out = Counter(_described(point) for point, used in zip(file.data, usable, strict=True) if not used)
    listed = ", ".join(f"{count} of {what}" for what, count in left_out.items())
    if not usable.any():
        raise InputError(
            f"{label} has no spectrum of galaxy density or CMB lensing; it holds {listed or 'no data'}"
        )
    if not file.has_covariance():
        raise InputError(f"{label} has no covariance; add one with sacc's add_covariance")
    points = [point for point, used in zip(file.data, usable, strict=True) if used]
    notes = [f"Left out, for want of a theory: {listed}."] if left_out else []

    in_use = {name for point in points for name in point.tracers}
    names = [name for name in file.tracers if name in in_use]
    own = _own_metadata(file, label)
    tracers = tuple(
        _record(file.tracers[name], kinds[name], own["tracers"].get(name), label) for name in names
    )
    pairs = np.sort([[names.index(name) for name in point.tracers] for point in points])
    units = np.array([_microkelvin(file.tracers[name], kinds[name], label, notes) for name in names])
    scale = units[pairs].prod(1)

    values = np.array([point.value for point in points], float) * scale
    if not np.isfinite(values).all():
        raise InputError(f"{label} has {np.sum(~np.isfinite(values))} bandpowers that are not numbers")
    covariance = np.asarray(file.covariance.dense, float)[np.ix_(usable, usable)] * np.outer(scale, scale)
    check_covariance(covariance, label)

    rows = [_window(point, label) for point in points]
    windows = np.array([with_length(row, max(map(len, rows))) for row in rows])
    if bare := sum("window" not in point.tags for point in points):
        notes.append(f"{bare} bands have no window, and are taken as the spectrum at their own multipole.")
    beams = np.array([_beam(file.tracers[name], windows.shape[1]) for name in names])

    def tag(name: str, defaults: Array) -> Array:
        return np.array([point.tags.get(name, usual) for point, usual in zip(points, defaults, strict=True)])

    none = np.zeros(len(points))
    return Bandpowers(
        tracers,
        pairs,
        tag("ell", windows @ np.arange(windows.shape[1])).astype(float),
        values,
        (covariance + covariance.T) / 2,
        windows * beams[pairs[:, 0]] * beams[pairs[:, 1]],
        tag("isw_noise", none),
        tag("isw_noise_shape", windows.sum(1)),
        tag("isw_excess", none).astype(bool),
        (*own["assumptions"], *notes),
        own["doubts"],
    )


def write_sacc(bandpowers: Bandpowers, path: FilePath) -> None:
    """What SACC has no place for goes into tags that start with ``isw_`` and the JSON metadata ``isw``."""
    sacc = sacc_library()
    file, ell = sacc.Sacc(), np.arange(bandpowers.windows.shape[1])
    # FITS holds only printable ASCII, and drops spaces at the ends.
    safe = string.punctuation.replace("%", "")
    names = [quote(name, safe=safe + " " * (name == name.strip())) for name in bandpowers.names]
    for name, tracer in zip(names, bandpowers.tracers, strict=True):
        quantity = QUANTITIES[tracer.kind]
        if tracer.nz is not None:
            file.add_tracer("NZ", name, _rising(tracer.nz.z), tracer.nz.values, quantity=quantity)
        else:
            unit = "uK" if tracer.kind == "temperature" else "none"
            file.add_tracer("Map", name, 0, ell, np.ones(len(ell)), map_unit=unit, quantity=quantity)

    spectra = list(bandpowers.spectra.values())
    for rows in spectra:
        window = sacc.BandpowerWindow(ell, bandpowers.windows[rows].T)
        for place, row in enumerate(rows):
            file.add_data_point(
                "cl_00",
                [names[tracer] for tracer in bandpowers.pairs[row]],
                float(bandpowers.values[row]),
                ell=float(bandpowers.ell[row]),
                window=window,
                window_ind=place,
                isw_noise=float(bandpowers.noise[row]),
                isw_noise_shape=float(bandpowers.noise_shape[row]),
                isw_excess=int(bandpowers.excess[row]),
            )
    order = np.concatenate(spectra)
    file.add_covariance(bandpowers.covariance[np.ix_(order, order)])
    records = {
        name: plain(replace(each, nz=None)) for name, each in zip(names, bandpowers.tracers, strict=True)
    }
    own = {
        "version": VERSION,
        "tracers": records,
        "assumptions": bandpowers.assumptions,
        "doubts": bandpowers.doubts,
    }
    file.metadata["isw"] = json.dumps(own)
    with atomic_output(path) as scratch:
        file.save_fits(str(scratch))


def _kinds(file: Any) -> dict[str, TracerKind]:
    """From each tracer's quantity or, where that is "generic", from its n(z) or the names of its data."""
    stated = {quantity: kind for kind, quantity in QUANTITIES.items()}
    kinds = {name: stated[each.quantity] for name, each in file.tracers.items() if each.quantity in stated}
    generic = [name for name, each in file.tracers.items() if each.quantity == "generic"]
    kinds |= {name: "galaxies" for name in generic if hasattr(file.tracers[name], "nz")}
    for data_type, pair in dict.fromkeys((point.data_type, point.tracers) for point in file.data):
        implied = DATA_TYPES.get(data_type, ())
        if len(implied) == len(pair):
            swapped = kinds.get(pair[0]) == implied[1] or kinds.get(pair[1]) == implied[0]
            for name, kind in zip(pair, implied[::-1] if swapped else implied, strict=True):
                if name in generic:
                    kinds.setdefault(name, kind)
    return kinds


def _has_theory(point: Any, kinds: dict[str, TracerKind]) -> bool:
    pair = [kinds.get(name) for name in point.tracers]
    return point.data_type in DATA_TYPES and len(pair) == 2 and all(pair) and set(pair) != {"temperature"}


def _described(point: Any) -> str:
    """By its type or, where other data of that type may be kept, by its tracers too."""
    return point.data_type + (f" ({' × '.join(point.tracers)})" if point.data_type in DATA_TYPES else "")


def _own_metadata(file: Any, label: str) -> dict[str, Any]:
    try:
        own = json.loads(file.metadata.get("isw", '{"tracers": {}, "assumptions": [], "doubts": []}'))
        records = {name: restored(TracerRecord, record) for name, record in own["tracers"].items()}
        return {"tracers": records, "assumptions": tuple(own["assumptions"]), "doubts": tuple(own["doubts"])}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the metadata 'isw' of {label} is damaged: {error!r}") from error


def _record(tracer: Any, kind: TracerKind, own: TracerRecord | None, label: str) -> TracerRecord:
    record = own or TracerRecord(str(tracer.name), kind)
    if kind != "galaxies":
        return record
    if getattr(tracer, "nz", None) is None:
        raise InputError(f"the tracer {str(tracer.name)!r} of {label} has no n(z); store it as an NZ tracer")
    try:
        nz: Curve = redshift_distribution((np.asarray(tracer.z, float), np.asarray(tracer.nz, float)))
    except InputError as error:
        raise InputError(f"the tracer {str(tracer.name)!r} of {label} has no usable n(z): {error}") from error
    return replace(record, nz=nz)


def _microkelvin(tracer: Any, kind: TracerKind, label: str, notes: list[str]) -> float:
    """The factor that turns a temperature's unit into µK."""
    if kind != "temperature":
        return 1.0
    unit = unit_name(getattr(tracer, "map_unit", None))
    if unit is None:
        notes.append(f"The file gives no unit for {tracer.name}, so it is taken as µK.")
    elif unit not in MICROKELVIN:
        raise InputError(f"{label} gives {str(tracer.name)!r} the unit {unit!r}; use K, mK or uK")
    return MICROKELVIN[unit or "µK"]


def _beam(tracer: Any, length: int) -> Array:
    if not np.size(getattr(tracer, "beam", ())):
        return np.ones(length)
    return np.interp(np.arange(length), np.atleast_1d(tracer.ell), np.atleast_1d(tracer.beam))


def _window(point: Any, label: str) -> Array:
    """A band's weights on the whole multipoles from 0, between which the spectrum is taken as straight."""
    sacc, window = sacc_library(), point.tags.get("window")
    try:
        if window is None:
            ell, weights = np.array([point.tags["ell"]], float), np.ones(1)
        elif isinstance(window, sacc.BandpowerWindow):
            ell, weights = window.values, window.weight[:, point.tags["window_ind"]]
        elif isinstance(window, sacc.TopHatWindow):
            first, last = np.clip([window.min, window.max], 1, HIGHEST_MULTIPOLE + 1)
            ell = np.linspace(first, last, round(last - first) + 1)
            weights = 1 / ell if isinstance(window, sacc.LogTopHatWindow) else np.ones(len(ell))
            weights /= weights.sum()
        else:
            ell, weights = window.values, window.weight * np.gradient(window.values)
            weights = weights / weights.sum()
    except (KeyError, IndexError, AttributeError, ValueError) as error:
        raise InputError(f"{label} has a band with a broken window or no multipole: {error!r}") from error
    if not (
        np.isfinite(weights).all() and weights.any() and 0 <= ell.min() <= ell.max() <= HIGHEST_MULTIPOLE
    ):
        raise InputError(
            f"{label} has a window for {' × '.join(point.tracers)} that is empty, is not numbers, "
            f"or lies outside l = 0 to {HIGHEST_MULTIPOLE}"
        )
    below, length = ell.astype(int), int(np.ceil(ell.max())) + 1
    upper = weights * (ell - below)
    return np.bincount(np.r_[below, below + 1], np.r_[weights - upper, upper])[:length]


def _rising(z: Array) -> Array:
    """A step's repeated redshift moved apart, since other codes fit splines through n(z)."""
    return z + 1e-7 * np.r_[False, np.diff(z) == 0]
