"""The figure of a forecast."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isw.inference.forecast import Forecast
from isw.report.plots import style


def build_up(result: Forecast, *, ax: Axes | None = None) -> Figure:
    """The signal-to-noise ratio up to each multipole, for each tracer alone and for all together.

    Parameters
    ----------
    result : Forecast
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.forecast("euclid", lmax=50)
    >>> figure = isw.plots.build_up(result)
    """
    tracers = style.expect(result, Forecast).tracers
    figure, (panel,) = style.panels(1, height=4, ax=ax)
    marker = "o" if result.ell.size == 1 else ""
    for index, tracer in enumerate(tracers):
        label = style.literal(tracer.name)
        panel.plot(result.ell, tracer.cumulative, marker=marker, label=label, **style.line_style(index))
    if len(tracers) > 1:
        panel.plot(
            result.ell, result.cumulative, marker=marker, color="black", linewidth=2.2, label="Together"
        )
    if result.ceiling:
        panel.axhline(
            result.ceiling, color=style.GREY, linewidth=1, dashes=(8, 4), label="A perfect tracer, in all"
        )
    panel.set(xlabel="Highest multipole ℓ", ylabel="Signal-to-noise ratio")
    panel.set_ylim(bottom=0)
    style.log_abscissa(panel)
    style.legend_below(figure, [panel], ax)
    return figure
