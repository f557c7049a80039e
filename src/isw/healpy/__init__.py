"""healpy, several times faster: ``import isw.healpy as hp``.

Every name of healpy is here. Those imported below are accelerated, and all others are healpy's own.
"""

from typing import Any

import healpy as _healpy

from isw._base.workers import regain_cores
from isw.healpy._alms import alm2cl, almxfl, smoothalm
from isw.healpy._analysis import anafast, map2alm, map2alm_spin, smoothing
from isw.healpy._dipoles import fit_dipole, fit_monopole, remove_dipole, remove_monopole
from isw.healpy._dispatch import get_threads, set_threads
from isw.healpy._draws import synalm, synfast
from isw.healpy._interpolation import get_interp_val, get_interp_weights
from isw.healpy._least_squares import map2alm_lsq
from isw.healpy._modules import install, mirror_submodules
from isw.healpy._points import (
    ang2pix,
    ang2vec,
    get_all_neighbours,
    nest2ring,
    pix2ang,
    pix2vec,
    ring2nest,
    vec2ang,
    vec2pix,
)
from isw.healpy._resampling import reorder, ud_grade
from isw.healpy._rotation import Rotator, rotate_alm
from isw.healpy._synthesis import alm2map, alm2map_der1, alm2map_spin
from isw.healpy._tables import pixwin

globals().update(mirror_submodules(__name__))
regain_cores()
del mirror_submodules, regain_cores
__all__ = [name for name in dir(_healpy) if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    return getattr(_healpy, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *dir(_healpy)})
