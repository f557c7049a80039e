"""The theory's bandpowers. Each is a sum of terms: two fields' spectrum times their two coefficients."""

import itertools
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw.inference.fields import CoarseSpectra, exact_spectra, fields_of, galaxy_mean, mean_redshift
from isw.inference.late_time import LateTime
from isw.inference.parameters import COSMOLOGICAL
from isw.spectra.results import Bandpowers
from isw.theory.cosmology import Cosmology, CosmologyLike, as_cosmology
from isw.theory.projection import lagrange_weights
from isw.theory.spectra import Spectra


class Terms(NamedTuple):
    """What one cosmology gives."""

    values: Array
    clustering: Array
    """For each of the model's `names`: if it is a bias, its density's rms over the fiducial one; else 1."""


class BandModel:
    """Bandpowers as polynomials in the parameters `names`, for any late-time cosmology.

    At the fiducial cosmology they are those of the full theory. Elsewhere the coarse theory gives the change.
    """

    def __init__(
        self,
        bandpowers: Bandpowers,
        cosmology: Cosmology,
        physics: str,
        edges: Array,
        varied: Collection[str],
    ) -> None:
        """`varied` tells which magnifications, and which tracers' own amplitudes, are parameters."""
        self._bandpowers, self._cosmology, self._physics, self._edges = bandpowers, cosmology, physics, edges
        self._lmax = max(bandpowers.windows.shape[1] - 1, 2)
        names = bandpowers.names
        used = {place: bandpowers.tracers[place] for place in np.unique(bandpowers.pairs).tolist()}
        free_slopes = {place for place in used if f"magnification_{names[place]}" in varied}
        self._fields = fields = fields_of(used, free_slopes, rsd=physics == "full")

        def factors(place: int, partner: int) -> list[tuple[int, str]]:
            """A tracer's rows in the coarse spectra, each with the name of its coefficient, if it has one."""
            if used[place].kind == "temperature":
                own = [f"A_{index}" for index in range(len(edges) - 1)]
                own = own if len(own) > 1 else [f"A_{names[partner]}"]
                return [(row, name if name in varied else "A") for row, name in enumerate(own, len(fields))]
            kinds = {"density": "bias"} | ({"magnification": "magnification"} if place in free_slopes else {})
            return [
                (row, f"{kinds[field.part]}_{names[place]}" if field.part in kinds else "")
                for row, field in enumerate(fields)
                if field.tracer == place
            ]

        terms = [
            (band, sorted(pair))
            for band, (a, b) in enumerate(bandpowers.pairs.tolist())
            for pair in itertools.product(factors(a, b), factors(b, a))
        ]
        self._band = np.array([band for band, _ in terms])
        self._starts = np.searchsorted(self._band, np.arange(len(bandpowers.values)))
        self._rows = np.array([[row for row, _ in pair] for _, pair in terms]).T
        self.names = tuple(dict.fromkeys(name for _, pair in terms for _, name in pair if name))
        places = {name: place for place, name in enumerate((*self.names, ""))}
        self._factors = np.array([[places[name] for _, name in pair] for _, pair in terms]).T
        is_slope = np.array([name.startswith("magnification_") for name in self.names])
        self._gain, self._offset = np.where(is_slope, 5.0, 1.0), np.where(is_slope, -2.0, 0.0)
        # A tracer's first field, its density or κ, sets the scale of all of its fields.
        leads = [
            next(row for row, each in enumerate(fields) if each.tracer == field.tracer) for field in fields
        ]
        self._leads = np.array(leads)
        densities = {f"bias_{names[fields[row].tracer]}": row for row in leads}
        self._density_rows = np.array([densities.get(name, -1) for name in self.names], int)

    def predicted(self, terms: Terms, values: Array) -> Array:
        """The bandpowers, of shape (..., bands), for the values of `names` in the last axis."""
        left, right = self._coefficients(values)
        return np.add.reduceat(left * right * terms.values, self._starts, axis=-1)

    def amplitude_slopes(self, terms: Terms, values: Array, places: Array, whiten: Array) -> Array:
        """`whiten` times the derivatives by the amplitudes at `places`, with shape (points, places, rows)."""
        others = self._coefficients(values)[0] * terms.values
        owns = (self._factors[1] == place for place in places)
        return np.stack([others[:, own] @ whiten.T[self._band[own]] for own in owns], axis=1)

    def slopes(self, terms: Terms, values: Array) -> Array:
        """The derivatives of `predicted`, with shape (bands, names)."""
        width = len(self.names) + 1
        cells, weights = self._band * width + self._factors, self._coefficients(values)[::-1] * terms.values
        summed = np.bincount(cells.ravel(), weights.ravel(), len(self._starts) * width)
        return summed.reshape(-1, width)[:, :-1] * self._gain

    def terms(self, late: Mapping[str, float], outside: Terms | None = None) -> Terms:
        """For the late-time parameters and shifts of n(z) that are given, or an `outside_terms` shifted."""
        if outside is not None:
            if given := [name for name in late if name in COSMOLOGICAL]:
                raise InputError(f"{', '.join(given)} cannot be given with theory=, which sets the cosmology")
            return outside._replace(values=outside.values + self.terms(late).values - self.terms({}).values)
        if not late and len(self._edges) == 2:
            return self._fiducial_terms
        universe = self.late_time.universe({name: late[name] for name in COSMOLOGICAL if name in late})
        shifts = {place: late.get(f"shift_{name}", 0.0) for place, name in enumerate(self._bandpowers.names)}
        spectra, (first, second) = self._coarse(universe, shifts), self._rows
        fiducial, deviation, of_exact, of_change = self._anchor
        growth = np.sqrt(spectra[:, self._leads, self._leads]) / deviation
        # What the coarse theory lacks is scaled like the fields. With the temperature that is the Doppler and
        # early ISW effects, which lensing meets at redshifts where only the primordial amplitude matters.
        scales = np.column_stack([growth, np.full((len(growth), len(self._edges) - 1), universe.amplitude)])
        scale = np.where(self._is_lensing_isw, universe.amplitude, scales[:, first]) * scales[:, second]
        change = spectra[:, first, second] - scale * fiducial
        values = (of_exact * scale + of_change * change).sum(0)
        return Terms(values, self._clustering(np.exp(np.log(growth).mean(0))))

    def outside_terms(self, theory: Spectra | CosmologyLike) -> Terms:
        """From the full theory in another cosmology, or from spectra at each tracer's stated bias."""
        if len(self._edges) > 2:
            raise InputError("an outside theory has no ISW effect by redshift; drop redshift_bins")
        if isinstance(theory, Spectra):
            spectra = self._given_spectra(theory)
        else:
            spectra = exact_spectra(self._fields, self._lmax, as_cosmology(theory), self._physics)
        nodes = np.minimum(self._coarse.nodes, self._lmax)
        ratio = (spectra[self._leads, self._leads] / self._exact[self._leads, self._leads].clip(1e-300))[
            :, nodes
        ]
        return Terms(
            self._binned(spectra).sum(1), self._clustering(np.exp(np.log(ratio.clip(1e-300)).mean(1) / 2))
        )

    @cached_property
    def late_time(self) -> LateTime:
        return LateTime(self._cosmology, clustering=self._physics == "full")

    def _coefficients(self, values: Array) -> Array:
        padded = np.ones((*values.shape[:-1], len(self.names) + 1))
        padded[..., :-1] = values * self._gain + self._offset
        return np.moveaxis(padded[..., self._factors], -2, 0)

    def _clustering(self, by_field: Array) -> Array:
        return np.append(by_field, 1)[self._density_rows]

    def _binned(self, spectra: Array) -> Array:
        """Each term's window times its spectrum, for spectra in which the temperature is one field."""
        return self._bandpowers.windows[self._band] * spectra[*np.minimum(self._rows, len(self._fields))]

    def _given_spectra(self, given: Spectra) -> Array:
        records = [each for each in enumerate(self._bandpowers.tracers) if each[1].kind != "temperature"]
        if given.tracers != len(records) or given.lmax < self._lmax:
            raise InputError(
                f"theory is {given!r}; these bandpowers need {len(records)} tracers "
                f"({', '.join(record.name for _, record in records)}) up to l = {self._lmax}"
            )
        mixing = np.zeros((len(self._fields), len(records)))
        for column, (place, record) in enumerate(records):
            rows = [row for row in self._leads if self._fields[row].tracer == place]
            mixing[rows, column] = 1 / (
                galaxy_mean(record.bias, record.nz) if record.bias and record.nz else 1
            )
        spectra, kept = np.zeros_like(self._exact), slice(self._lmax + 1)
        spectra[:-1, :-1] = np.einsum(
            "ai,ijl,bj->abl", mixing, given.gg_matrix[..., kept], mixing, optimize=True
        )
        spectra[:-1, -1] = mixing @ given.gt_matrix[:, kept]
        return spectra

    @cached_property
    def _exact(self) -> Array:
        return exact_spectra(self._fields, self._lmax, self._cosmology, self._physics)

    @cached_property
    def _fiducial_terms(self) -> Terms:
        return Terms(self._binned(self._exact).sum(1), np.ones(len(self.names)))

    @cached_property
    def _coarse(self) -> CoarseSpectra:
        nonlinear = self._physics == "full"
        return CoarseSpectra(self._fields, self._lmax, self.late_time, self._edges, nonlinear=nonlinear)

    @cached_property
    def _is_lensing_isw(self) -> Array:
        is_lensing = np.array([field.part == "convergence" for field in self._fields])
        return (self._rows[1] >= len(self._fields)) & is_lensing[self._rows[0]]

    @cached_property
    def _anchor(self) -> tuple[Array, Array, Array, Array]:
        """The fiducial coarse spectra and deviations, and the matrices that take nodes to bandpowers."""
        spectra, count = self._coarse(self.late_time.universe({}), {}), len(self._fields)
        (first, second), log_nodes = self._rows, np.log(self._coarse.nodes + 0.5)
        between = lagrange_weights(log_nodes, np.log(np.maximum(np.arange(self._lmax + 1), 2) + 0.5))
        # The whole correlation with the temperature goes with the redshift bin that holds the tracer's mean.
        depths = [mean_redshift(self._bandpowers.tracers[field.tracer].nz) for field in self._fields]
        home = count + np.searchsorted(self._edges[1:-1], depths)
        is_home = (second < count) | (second == home[first])
        whole = np.where(second < count, spectra[:, first, second], spectra[:, first, count:].sum(-1))

        deviation = np.sqrt(spectra[:, self._leads, self._leads])
        # The change is interpolated under a smooth envelope. The ISW effect's falls about as 1 / l^1.5.
        log_scale = np.column_stack([np.log(deviation), *[-1.5 * log_nodes] * (len(self._edges) - 1)])
        log_envelope = log_scale[:, first] + log_scale[:, second]
        windows = self._bandpowers.windows[self._band] * np.exp(between @ log_envelope).T
        windows[second >= count, :2] = 0
        of_exact = (self._binned(self._exact) @ between).T * is_home
        return whole * is_home, deviation, of_exact, (windows @ between).T / np.exp(log_envelope)
