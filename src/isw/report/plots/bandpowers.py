"""The bandpowers of several tracers."""

from matplotlib.figure import Figure

from isw.report.plots import style
from isw.spectra.results import Bandpowers

MOST_PANELS = 30


def spectra(result: Bandpowers) -> Figure:
    """One panel of l C_l for each spectrum, but for those between two galaxy samples."""
    kinds = {tracer.name: tracer.kind for tracer in style.expect(result, Bandpowers).tracers}
    every = result.spectra
    chosen = [(a, b) for a, b in every if a == b or {kinds[a], kinds[b]} != {"galaxies"}] or list(every)
    chosen = chosen[:MOST_PANELS]
    figure, axes = style.panels(len(chosen), height=2.4)
    values, errors = result.ell * result.values, result.ell * result.errors
    for ax, pair in zip(axes, chosen, strict=True):
        ax.axhline(0, color=style.PALE, linewidth=1)
        marked = result.excess[every[pair]]
        for rows, face in (every[pair][~marked], style.BLUE), (every[pair][marked], "white"):
            ax.errorbar(
                result.ell[rows], values[rows], errors[rows], fmt="o", ms=4, color=style.BLUE, mfc=face
            )
        style.titled(ax, " × ".join(style.literal(name, 20) for name in pair))
        style.log_abscissa(ax)
        in_microkelvin = "temperature" in (kinds[pair[0]], kinds[pair[1]])
        ax.set(xlabel="Multipole ℓ", ylabel="ℓ C (µK)" if in_microkelvin else "ℓ C")
    return figure
