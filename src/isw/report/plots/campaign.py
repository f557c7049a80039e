"""Figures of a campaign."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isw._base.arguments import one_of
from isw._base.errors import InputError
from isw.campaigns.results import Campaign
from isw.report.campaigns import TEST_NAMES
from isw.report.plots import style


def roc_curves(
    result: Campaign,
    tests: str | Sequence[str] | None = None,
    *,
    masked: bool | None = None,
    ax: Axes | None = None,
) -> Figure:
    """True against false positive rates, with 68% bands (Dupé et al. 2011, Figure 3).

    Parameters
    ----------
    result : Campaign
    tests : names from ``result.tests``, optional
        By default the correlation, the amplitude, the exact amplitude and the spectra's amplitude.
    masked : bool, optional
        One case. By default the full and the masked sky side by side, or on `ax` the masked one.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.campaign(survey="euclid", skies=4, nside=4, simulations=20, rng=1)
    >>> figure = isw.plots.roc_curves(result)
    """
    cases = [masked] if masked is not None else [True] if ax else [False, True]
    chosen = _chosen(result, tests)
    figure, axes = style.panels(len(cases), height=4.4, ax=ax)
    for panel, case in zip(axes, cases, strict=True):
        panel.plot([0, 1], [0, 1], color=style.PALE, linewidth=1)
        for index, test in enumerate(chosen):
            roc, line = result.roc(test, masked=case), style.line_style(index)
            panel.fill_between(roc.false_positive, roc.low, roc.high, color=line["color"], alpha=0.12, lw=0)
            label = f"{TEST_NAMES[test]} (area {roc.area:.3f})"
            panel.plot(roc.false_positive, roc.true_positive, label=label, **line)
        panel.set(xlabel="False-positive rate", ylabel="True-positive rate", xlim=(-0.01, 1), ylim=(0, 1.01))
        style.titled(panel, "Masked sky" if case else "Full sky")
        panel.legend(loc="lower right", **style.SMALL)
    return figure


def null_histogram(result: Campaign, *, ax: Axes | None = None) -> Figure:
    """K4 on inpainted skies with no ISW effect, against the unit Gaussian (Dupé et al. 2011, Figure 1).

    Parameters
    ----------
    result : Campaign
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.campaign(survey="euclid", skies=4, nside=4, simulations=20, rng=1)
    >>> figure = isw.plots.null_histogram(result)
    """
    null = style.expect(result, Campaign).null_k4
    if null is None:
        raise InputError("this campaign has no CMB mask, so it drew no null skies: K4 is a unit Gaussian")
    figure, (panel,) = style.panels(1, ax=ax)
    style.draw_histogram(
        panel, null, f"{len(null):,} null skies:\n{null.mean():z.2f} ± {null.std(ddof=1):.2f}"
    )
    panel.plot(*style.gaussian_curve(), color=style.BLUE, label="Unit Gaussian")
    panel.set(xlabel="K4 = λ/σ, with the full-sky error σ", ylabel="Probability density")
    panel.legend(loc="upper right", **style.SMALL)
    return figure


def significances(
    result: Campaign, tests: str | Sequence[str] | None = None, *, masked: bool = True, ax: Axes | None = None
) -> Figure:
    """Each test's z over the skies with and without the ISW effect. `tests` is as in `roc_curves`.

    Parameters
    ----------
    result : Campaign
    tests : names from ``result.tests``, optional
    masked : bool
        False shows the full sky.
    ax : matplotlib.axes.Axes, optional
        Draw on this panel of your own figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import isw
    >>> result = isw.campaign(survey="euclid", skies=4, nside=4, simulations=20, rng=1)
    >>> figure = isw.plots.significances(result)
    """
    chosen = _chosen(result, tests)
    figure, axes = style.panels(len(chosen), columns=4, height=3, ax=ax)
    for panel, test in zip(axes, chosen, strict=True):
        without, with_isw = (result.values(f"{test}_z", isw=isw, masked=masked) for isw in (False, True))
        style.draw_histogram(panel, without, "No ISW effect")
        style.draw_histogram(panel, with_isw, "With the ISW effect", color=style.RED, linewidth=1.5)
        panel.plot(*style.gaussian_curve(), color=style.BLUE, linestyle="--", label="Unit Gaussian")
        panel.set_xlabel("Significance z")
        style.titled(panel, TEST_NAMES[test])
    style.label_rows(axes, "Probability density")
    style.legend_below(figure, axes, ax)
    return figure


def _chosen(result: Campaign, tests: str | Sequence[str] | None) -> list[str]:
    known = style.expect(result, Campaign).tests
    if not tests:
        return [test for test in ("correlation", "amplitude", "exact", "spectra_amplitude") if test in known]
    return [one_of("tests", test, known) for test in style.listed(tests)]
