import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from astropy.table import QTable

import isw
from isw.stacking.objects import as_objects

PLACES = {"ra": [150.0, 210.0], "dec": [30.0, -40.0], "z": [0.1, 0.6]}
DISTANCES = Planck18.comoving_distance(PLACES["z"]).value
IN_UNITS = {
    "radius_deg": 2.0,
    "Radius (degrees)": 2.0,
    "theta [arcmin]": 120.0,
    "R_eff_arcsec": 7200.0,
    "angular radius [rad]": np.radians(2),
    "R_v (Mpc)": np.radians(2) * DISTANCES,
    "radius_mpc_h": np.radians(2) * DISTANCES * Planck18.h,
    "Reff [h^-1 Mpc]": np.radians(2) * DISTANCES * Planck18.h,
    "mean radius (Mpc/h)": np.radians(2) * DISTANCES * Planck18.h,
}


@pytest.mark.parametrize("heading", IN_UNITS)
def test_a_heading_gives_the_unit_of_the_radii(heading, tmp_path):
    columns = PLACES | {heading: np.broadcast_to(IN_UNITS[heading], 2), "radius_err": [9, 9]}
    rows = np.transpose(list(columns.values()))
    np.savetxt(tmp_path / "voids.csv", rows, delimiter=",", header=",".join(columns), comments="")
    for source in columns, tmp_path / "voids.csv":
        np.testing.assert_allclose(isw.read_objects(source).radius, 2, rtol=0.01)


@pytest.mark.parametrize("unit", [units.Mpc, units.arcmin])
def test_a_column_gives_its_own_unit(unit, tmp_path):
    table = QTable(
        PLACES | {"radius": (np.radians(2) * DISTANCES if unit == units.Mpc else [120, 120]) * unit}
    )
    table.write(tmp_path / "voids.fits")
    for source in table, tmp_path / "voids.fits":
        np.testing.assert_allclose(isw.read_objects(source).radius, 2, rtol=0.01)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"radius": [3, 4]}, "no usual unit"),
        ({"rad": [3, 4]}, "no usual unit"),
        ({"radius [kpc]": [3, 4]}, "no usual unit"),
        ({"radius_deg": [3, 4], "R [Mpc]": [3, 4]}, "has both"),
        ({"radius_deg": [3, 4, 5]}, "differ in length"),
        ({"radius_mpc": [30, 40], "z": [3000, 9000]}, "redshift of 9000"),
        ({"ra": [1.0, 2.0], "dec": [0.3, -0.5]}, "no unit for its positions"),
    ],
)
def test_what_is_unclear_is_refused(columns, message):
    with pytest.raises(isw.InputError, match=message):
        isw.read_objects(PLACES | columns)


def test_radii_that_are_not_used_are_not_read():
    assert as_objects(PLACES | {"radius": [3, -1]}, scaled=False).radius is None
    with pytest.raises(isw.InputError, match="needs redshifts"):
        as_objects({"l": [150], "b": [30], "radius_mpc": [30]}, scaled=True)


def test_incomplete_rows_are_skipped_and_counted():
    columns = {
        "l": [10, np.nan, 130, 40, 50],
        "b": [30] * 5,
        "z": [0.2, 0.2, -1, 0.3, 0.9],
        "weight": range(5),
    }
    objects = isw.read_objects(columns | {"radius_mpc": [30] * 5}, z_range=(0, 0.5))
    assert (objects.lon.tolist(), objects.weight.tolist()) == ([10, 40], [0, 3])
    assert "2 rows that lack a value were skipped." in objects.notes


def test_old_equinoxes_are_converted():
    objects = isw.read_objects(PLACES, positions_frame="B1950")
    truth = SkyCoord(PLACES["ra"], PLACES["dec"], unit="deg", frame="fk4").galactic.cartesian.xyz.value
    np.testing.assert_allclose(objects.directions("galactic"), truth.T, atol=1e-5)


def test_a_binned_catalogue_stands_at_its_pixels(tmp_path):
    (tmp_path / "voids.csv").write_text("l,b\n150,30\n150,30\n20,-50\n")
    objects = as_objects(isw.read_catalogue(tmp_path / "voids.csv", nside=512), scaled=False)
    np.testing.assert_allclose(
        [objects.lon, objects.lat, objects.weight], [[150, 20], [30, -50], [2, 1]], atol=0.15
    )


def test_the_local_voids_agree_with_their_own_distances(data):
    path = data.parent / "survey-data/voids/local_voids.csv"
    radius, distance = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(6, 11), unpack=True)
    objects = isw.read_objects(path, redshift="redshift center")
    np.testing.assert_allclose(objects.radius, np.degrees(radius / distance), rtol=0.002)
