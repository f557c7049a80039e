"""What a detection pays for once: the CMB's footprint, filter and null skies. It holds no data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from isw._base.errors import InputError
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw.detection.methods import Methods
from isw.harmonics.bands import weighting_lmax
from isw.harmonics.gaussian import BATCH, gaussian_skies, in_batches
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.weighting import Weighting
from isw.harmonics.modes import per_mode, sum_per_multipole, with_lmax
from isw.sky.checks.power import is_off
from isw.sky.inputs import MapLike
from isw.sky.observed import ObservedSky, SkyView
from isw.sky.simulations import check_distinct_skies, simulated_harmonics
from isw.tracers.cmb_side import cmb_side
from isw.tracers.reconstruction import Reconstruction

MOST_KEPT_MODES = 2**25
NULL_STREAM, PROBE_STREAM = 0, 2
PROBES = 8
SIGNAL_SKIES = 128


class Skies(NamedTuple):
    """A stack of CMB skies: the masked harmonics A M̃ y, and the modes after inpainting."""

    data: Modes
    filled: Modes


@dataclass(frozen=True, eq=False)
class Workspace:
    """Null skies depend on nothing in the tracers, so any number of those can share one workspace.

    `power` is the spectrum of the map and `window` its beam times pixel window, up to the footprint's band
    limit. `own_skies`, if given, returns the masked harmonics of a slice of the user's own simulations, which
    then replace the Gaussian null skies. The null skies stream by in batches, unless they are `kept`.
    """

    footprint: Footprint
    power: Spectrum
    window: Spectrum
    lmax: int
    methods: Methods
    workers: int = 1
    sparsity_from_power: bool = True
    own_skies: Callable[[slice], Modes] | None = None
    checks_scatter: bool = True
    kept: Sequence[Skies] | None = None
    _probes: dict[int, tuple[Modes, Modes]] = field(default_factory=dict, init=False)
    _couplings: WeakKeyDictionary[Footprint, dict[int, Coupling]] = field(
        default_factory=WeakKeyDictionary, init=False
    )
    _traces: WeakKeyDictionary[Reconstruction, dict[int, Spectrum]] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    @classmethod
    def of(
        cls,
        view: SkyView,
        tt: Spectrum,
        lmax: int,
        methods: Methods,
        frame: str | None = None,
        workers: int = 1,
    ) -> "Workspace":
        """For CMB maps that see a sky of spectrum `tt` as `view` does."""
        footprint, power = cmb_side(view, tt, lmax, frame, workers)
        return cls(footprint, power, view.window(footprint.lmax), lmax, methods, workers)

    def with_own_skies(self, maps: Sequence[MapLike], cmb: ObservedSky, check_power: bool) -> "Workspace":
        """With a user's simulations of `cmb` as the null skies."""
        power = self.power if check_power else None
        read = partial(simulated_harmonics, maps, cmb, self.footprint, power, self.lmax, self.data_lmax)
        # The estimators pass over the skies again, and reading them is the slow part.
        if not self.methods.estimators or len(maps) * self.data_lmax**2 > MOST_KEPT_MODES:
            return replace(self, own_skies=read, checks_scatter=cmb.check)
        kept = cache(lambda start, stop: read(slice(start, stop)))
        return replace(self, own_skies=lambda rows: kept(rows.start, rows.stop), checks_scatter=cmb.check)

    def check_own_skies(self, scores: Array, largest: Modes) -> None:
        """Refuse null skies that repeat one CMB, or scatter unlike the theory's: z would be false.

        `scores` are linear statistics over their expected errors, and `largest` each sky's modes from l = 2.
        """
        check_distinct_skies(largest, self.power, self.footprint.sky_fraction)
        count = scores.shape[1]
        variance = scores.var(axis=1, ddof=1)
        if (
            self.checks_scatter
            and (off := is_off(variance, count - 1) & (abs(np.log(variance)) > np.log(2))).any()
        ):
            raise InputError(
                f"the {count} null maps scatter {variance[off.argmax()] ** 0.5:.2g} times as much as the "
                "CMB's spectrum implies, so z would be wrong; give independent skies with the data's beam "
                "and unit"
            )

    @property
    def analytic(self) -> bool:
        """With no gaps, every statistic is linear in a Gaussian sky and needs no simulation."""
        return self.footprint.full and self.own_skies is None

    @property
    def data_lmax(self) -> int:
        """How far the masked harmonics of a CMB map are needed."""
        return weighting_lmax(self.lmax, self.footprint.nside, self.footprint.lmax)

    @cached_property
    def weighting(self) -> Weighting:
        return Weighting([self.footprint], self.power[None, None, : self.data_lmax + 1], self.workers)

    @cached_property
    def variance(self) -> Modes:
        """Of each tested mode on a full sky. The monopole and dipole get no weight."""
        return per_mode(np.r_[np.inf, np.inf, self.power[2 : self.lmax + 1]])

    def trace(self, reconstruction: Reconstruction, batch: int) -> Spectrum:
        """One batch of probes' estimate of the trace of C_TT⁻¹ C_Tg C_gg⁻¹ C_gT, by multipole."""
        traces = self._traces.setdefault(reconstruction, {})
        if batch not in traces:
            probes, filtered = self._probes_of(batch)
            traces[batch] = sum_per_multipole((reconstruction.from_clustering(probes) * filtered).sum(0))
        return traces[batch]

    def _probes_of(self, batch: int) -> tuple[Modes, Modes]:
        """Pairs whose products through any operator X sum to the trace of C_TT⁻¹ X, for skies of this beam.

        The probes are random signs, each on its own comb of multipoles. A mask mostly couples neighbouring
        multipoles, and those then never meet in a probe. Their seed is fixed: they are part of the method.
        """
        if batch not in self._probes:
            ell = np.arange(self.data_lmax + 1)
            combs = per_mode((ell % PROBES == np.arange(PROBES)[:, None]) & (ell >= 2))
            signs = combs * stream(0, PROBE_STREAM, batch).choice([-1.0, 1.0], combs.shape[1])
            # Whitened, and tilted so that the solver attends most to the low multipoles of the signal.
            size = per_mode((self.weighting.over_spectrum(np.ones((1, len(ell))))[0] * (ell + 1)) ** -0.5)
            window = per_mode(self.window[ell])
            filtered = self.weighting.filtered((signs * size)[:, None])[:, 0] * window
            self._probes[batch] = signs * window / size, with_lmax(filtered, self.lmax)
        return self._probes[batch]

    def coupling(self, tracer: Footprint, lmax: int) -> Coupling:
        """How the two masks mix the multipoles, up to `lmax`, of a tracer's spectrum with the CMB."""
        couplings = self._couplings.setdefault(tracer, {})
        if lmax not in couplings:
            couplings[lmax] = Coupling.of(tracer, self.footprint, lmax, self.workers)
        return couplings[lmax]

    def wiener_weights(self, weights: Modes) -> Modes:
        """On masked harmonics, the best linear guess at statistics with these weights on the full sky."""
        return self.weighting.solve((weights * per_mode(self.power[: self.lmax + 1]))[:, None])[:, 0]

    def smoothed(self, modes: Modes) -> Modes:
        """A field up to `lmax` as the CMB map would show it."""
        return modes * per_mode(self.window[: self.lmax + 1])

    def skies(self, data: Modes, workers: int | None = None) -> Skies:
        power = self.power if self.sparsity_from_power else None
        return Skies(
            data, self.methods.inpaint(data, self.footprint, self.lmax, power, workers or self.workers)
        )

    def on_full_sky(self, weights: Modes) -> Modes:
        """For statistics `weights` · A M̃ y, their weights on the modes of the unmasked sky."""
        return self.footprint.apply(weights, lmax_out=self.footprint.lmax, workers=self.workers)

    def covariance(self, first: Modes, second: Modes) -> Array:
        """The null covariance of two statistics, from their weights `on_full_sky`."""
        return np.vecdot(first * per_mode(self.power), second)

    def null_skies(self) -> Iterator[Skies]:
        def null(rows: slice) -> Skies:
            return self.skies(self.own_skies(rows) if self.own_skies else self._masked(self._draw(rows)), 1)

        if self.kept is not None:
            return iter(self.kept)
        return in_batches(null, self.methods.simulations, self.workers, "Null skies")

    def keeping_null_skies(self) -> "Workspace":
        """For one thread, with the inpainted null skies in memory but not their masked harmonics."""
        kept = [Skies(data[:, :0].copy(), filled) for data, filled in self.null_skies()]
        return replace(self, kept=kept, workers=1)

    def with_signal(self, signal: Modes, traced: Spectrum) -> Iterator[Modes]:
        """The first Gaussian null skies, inpainted with the ISW field `signal`, whose spectrum is `traced`.

        A stack of up to `BATCH` fields gives one sky for each.
        """
        count = min(SIGNAL_SKIES, max(self.methods.simulations, BATCH)) if signal.ndim == 1 else len(signal)
        rest = np.sqrt(np.clip(1 - traced / self.power[: self.lmax + 1].clip(1e-300), 0, 1))

        def filled(rows: slice) -> Modes:
            skies = self._draw(rows)
            skies[:, : signal.shape[-1]] = with_lmax(skies, self.lmax) * per_mode(rest) + signal
            return self.skies(self._masked(skies), 1).filled

        return in_batches(filled, count, self.workers, "Response")

    def _draw(self, rows: slice) -> Modes:
        return gaussian_skies(self.power, rows, self.methods.seed, NULL_STREAM)

    def _masked(self, skies: Modes) -> Modes:
        return self.footprint.apply(skies, lmax_out=self.data_lmax)
