"""The table of statistics: what each is called, which tail is anomalous, and the choices that define it.

A table maps each statistic's name to its values, with one sky in each row.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeAlias

import numpy as np

from isw._base.arguments import numbers, one_of, real_number, whole_number
from isw._base.errors import InputError
from isw._base.types import Array
from isw.anomalies.alignment import alignments
from isw.multipoles.power import band_power

ByStatistic: TypeAlias = dict[str, Array]
StatisticsLike: TypeAlias = Mapping[str, "Statistic | Callable[[Array], Array]"] | None

LARGE_ANGLES = {
    "correlation": ("{S} (µK⁴)", "low"),
    "antipodal": ("C(180°) (µK²)", "low"),
    "parity": ("R{parity_lmax}", "low"),
    "variance": ("σ² (µK²)", "low"),
    "planarity": ("t", "high"),
    "asymmetry": ("A_LV", "high"),
    "cut_correlation": ("Cut-sky {S} (µK⁴)", "low"),
    "cut_variance": ("Cut-sky σ² (µK²)", "low"),
    "northern_variance": ("Northern σ² (µK²)", "low"),
    "cold_spot": ("Cold spot (rms)", "low"),
    "modulation": ("Modulation to l = {modulation_lmax}", "high"),
    "parity_scan": ("Parity scan (least p)", "low"),
    "modulation_scan": ("Modulation scan (least p)", "low"),
}
ALIGNMENTS = {
    "axes": ("d", "high"),
    **{f"area{rank}": (f"A{rank}", "high") for rank in (1, 2, 3)},
    "mean_area": ("S_QO", "high"),
    "features": ("I", "high"),
    **{f"pole{rank}": (f"B{rank}", "low") for rank in (2, 31, 32, 33)},
}
PARITY_LMAX, MODULATION_LMAX = 27, 64
MOST_SCALES = 32


@dataclass(frozen=True, kw_only=True)
class AnomalyChoices:
    """The choices that define the large-angle statistics. The defaults are those of most papers.

    Parameters
    ----------
    correlation_degrees : float
        C(θ)² is integrated beyond this angle.
    parity_lmax, modulation_lmax : int, optional
        The last multipole of each. The defaults are 27 and 64, or `lmax` if that is less.
    scan : sequence of int, optional
        The last multipoles over which both are scanned. The default is every one from 3; ``()`` is no scan.
    disc_degrees : float
        The radius of the discs of local variance.
    spot_arcmin : sequence of float
        The scales of the Mexican hat that looks for the cold spot; ``()`` is no search.
    remove_beam : bool
        False leaves the beam and pixel window in the map, and in the null skies.

    Examples
    --------
    >>> import isw
    >>> isw.AnomalyChoices(disc_degrees=6, scan=range(10, 14)).scan
    (10, 11, 12, 13)
    """

    correlation_degrees: float = 60.0
    parity_lmax: int | None = None
    modulation_lmax: int | None = None
    scan: tuple[int, ...] | None = None
    disc_degrees: float = 8.0
    spot_arcmin: tuple[float, ...] = (200.0, 250.0, 300.0)
    remove_beam: bool = True

    def __post_init__(self) -> None:
        def last(name: str, value: object) -> int | None:
            return None if value is None else whole_number(name, value, least=3)

        scales, scan = (np.ravel(np.array(each, object)) for each in (self.spot_arcmin, self.scan))
        if len(scales) > MOST_SCALES:
            raise InputError(f"spot_arcmin holds {len(scales)} scales; use at most {MOST_SCALES}")
        if not isinstance(self.remove_beam, bool | np.bool_):
            raise InputError(f"remove_beam={self.remove_beam!r} is not True or False")
        vars(self).update(
            correlation_degrees=real_number(
                "correlation_degrees", self.correlation_degrees, least=0, most=179
            ),
            parity_lmax=last("parity_lmax", self.parity_lmax),
            modulation_lmax=last("modulation_lmax", self.modulation_lmax),
            disc_degrees=real_number("disc_degrees", self.disc_degrees, least=1, most=90),
            spot_arcmin=tuple(real_number("spot_arcmin", each, least=60, most=1800) for each in scales),
        )
        if self.scan is not None:
            vars(self)["scan"] = tuple(sorted({whole_number("scan", each, least=3) for each in scan}))

    @property
    def least_lmax(self) -> int:
        """The highest multipole that they name."""
        return max(self.parity_lmax or 0, self.modulation_lmax or 0, *self.scan or ())

    def settled(self, lmax: int) -> "AnomalyChoices":
        """With the defaults that depend on `lmax` filled in."""
        if self.least_lmax > lmax:
            raise InputError(
                f"the choices reach l = {self.least_lmax}, but lmax is {lmax}; keep them within it"
            )
        return replace(
            self,
            parity_lmax=self.parity_lmax or min(lmax, PARITY_LMAX),
            modulation_lmax=self.modulation_lmax or min(lmax, MODULATION_LMAX),
            scan=tuple(range(3, lmax + 1)) if self.scan is None else self.scan,
        )


@dataclass(frozen=True)
class Statistic:
    """A function of the sky, to be compared between the map and isotropic skies.

    Parameters
    ----------
    function : callable
        From Galactic real modes of shape (n, modes), which start at the lowest multipole, to n numbers.
    tail : {"high", "low"}
        Which values are anomalous.
    label : str, optional
        What reports call it. The default is its name.
    masked_map : bool
        Call ``function(modes, maps)``, where `maps` has a Galactic RING map for each sky, with NaN in the
        gaps. Only `large_angle_anomalies` has maps.

    Examples
    --------
    >>> import isw, numpy as np
    >>> hottest = isw.Statistic(lambda modes, maps: np.nanmax(maps, axis=1), masked_map=True)
    >>> hottest.tail
    'high'
    """

    function: Callable[..., Array]
    _: KW_ONLY
    tail: str = "high"
    label: str = ""
    masked_map: bool = False

    def __post_init__(self) -> None:
        one_of("tail", self.tail, ("high", "low"))
        if not callable(self.function):
            raise InputError(f"statistics holds {self.function!r}; give a function of the modes")

    def values(self, name: str, modes: Array, *maps: Array) -> Array:
        for each in (modes, *maps):
            each.flags.writeable = False
        found = numbers(f"statistics[{name!r}]", self.function(modes, *maps), kinds="biuf")
        if found.shape != modes.shape[:1] or not np.isfinite(found).all():
            raise InputError(
                f"statistics[{name!r}] gave shape {found.shape} for modes of shape {modes.shape}; "
                "it must give one finite number for each row"
            )
        return found.astype(np.float64)


def as_statistics(given: StatisticsLike, taken: Sequence[str]) -> dict[str, Statistic]:
    """A user's statistics, whose names must differ from the built-in ones that are `taken`."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"statistics is {type(given).__name__}; give a dictionary of functions by name")
    for name in given or {}:
        if not isinstance(name, str) or name in taken:
            raise InputError(
                f"statistics has the name {name!r}; use a string that is none of the built-in "
                + ", ".join(taken)
            )
    return {
        name: item if isinstance(item, Statistic) else Statistic(item) for name, item in (given or {}).items()
    }


def low_multipole_names(ells: Sequence[int]) -> list[str]:
    return [*(f"power{ell}" for ell in ells), *(ALIGNMENTS if tuple(ells[:2]) == (2, 3) else ())]


def low_multipole_table(modes: Array, ells: Sequence[int], pole: Array, workers: int) -> ByStatistic:
    """The statistics of Slosar & Seljak (2004), and S_QO, on rows that hold the modes of `ells` in turn."""
    ends = np.cumsum([2 * ell + 1 for ell in ells])
    columns = [band_power(part) for part in np.split(modes, ends, axis=1)[:-1]]
    if tuple(ells[:2]) == (2, 3):
        found = alignments(modes[:, :12], pole=pole, workers=workers)
        columns += [found.axes, *found.areas.T, found.areas.mean(axis=1), found.features]
        columns += [found.ecliptic2, *found.ecliptic3.T]
    return dict(zip(low_multipole_names(ells), columns, strict=True))


def label_and_tail(
    name: str, own: Mapping[str, Statistic], choices: AnomalyChoices | None = None
) -> tuple[str, str]:
    if name in own:
        return own[name].label or name, own[name].tail
    if choices is None or name not in LARGE_ANGLES:
        return ALIGNMENTS.get(name) or (f"D{name.removeprefix('power')} (µK²)", "low")
    label, tail = LARGE_ANGLES[name]
    beyond = "S1/2" if choices.correlation_degrees == 60 else f"S({choices.correlation_degrees:g}°)"
    return label.format(S=beyond, **vars(choices)), tail


def joined(tables: Sequence[ByStatistic]) -> ByStatistic:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
