"""Saved results of any kind."""

from isw._base.results import Result, read_result
from isw._base.types import FilePath
from isw.anomalies.results import Anomalies, LargeAngles
from isw.campaigns.demo import Demo
from isw.campaigns.results import Campaign
from isw.detection.results import Detection, DetectionGrid
from isw.inference.forecast import Forecast
from isw.inference.results import Fit
from isw.multipoles.chain import Chain
from isw.multipoles.posterior import Posterior
from isw.spectra.power_spectrum import PowerSpectrum
from isw.spectra.results import Bandpowers
from isw.stacking.results import Stack
from isw.stats.bootstrap import Bootstrap
from isw.tracers.isw_field import IswField

KINDS = (
    Anomalies,
    Bandpowers,
    Bootstrap,
    Campaign,
    Chain,
    Demo,
    Detection,
    DetectionGrid,
    Fit,
    Forecast,
    IswField,
    LargeAngles,
    Posterior,
    PowerSpectrum,
    Stack,
)


def load_result(path: FilePath) -> Result:
    """Read what a result's `save` or a command's ``--json`` wrote, as the same kind of result.

    Parameters
    ----------
    path : path

    Returns
    -------
    Result
        A `Detection`, `Fit`, `Anomalies` or whichever kind the file holds.

    Examples
    --------
    >>> import tempfile
    >>> import isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     isw.forecast("2mass", lmax=10).save(f"{folder}/forecast.json")
    ...     type(isw.load_result(f"{folder}/forecast.json")).__name__
    'Forecast'
    """
    return read_result(path, KINDS)
