"""What every figure shares. Nothing here touches pyplot or rcParams."""

import io
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from isw._base.errors import InputError
from isw._base.types import Array

Kind = TypeVar("Kind")

# Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes and markers vary with it.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
GREY, PALE = "#555555", "#D0D4D9"
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v")
WIDTH = 9.6
"""Of a full row of panels, in inches."""
SMALL: dict[str, Any] = {"fontsize": "small", "frameon": False}


class NotebookFigure(Figure):
    """Notebooks show a plain `Figure` only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(
    count: int, *, columns: int = 3, height: float = 3.6, ax: Axes | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` axes in rows of `height` inches, or the caller's one `ax` and its figure."""
    if ax is not None:
        if count > 1:
            raise InputError(f"ax holds one panel but this plot has {count}; choose one, or leave out ax")
        return ax.figure.figure, [ax]
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = NotebookFigure(
        (WIDTH if columns > 1 else 0.7 * WIDTH, rows * height), layout=ConstrainedLayoutEngine(hspace=0.08)
    )
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend_below(figure: Figure, axes: Sequence[Axes], ax: Axes | None = None) -> None:
    """One entry for each distinct label of the panels. The caller's own `ax` gets it inside."""
    pairs = (pair for each in axes for pair in zip(*each.get_legend_handles_labels(), strict=True))
    labels, handles = zip(*{label: handle for handle, label in pairs}.items(), strict=True)
    if ax is None:
        columns = max(1, int(11 * figure.get_figwidth()) // (6 + max(map(len, labels))))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, **SMALL)
    else:
        ax.legend(handles, labels, **SMALL)


def label_rows(axes: Sequence[Axes], label: str) -> None:
    for ax in axes:
        if (place := ax.get_subplotspec()) is None or place.is_first_col() or len(axes) == 1:
            ax.set_ylabel(label)


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def point_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def titled(ax: Axes, title: str) -> None:
    ax.set_title(title, fontsize="medium")


def literal(name: str, longest: int = 48) -> str:
    """A user's text as a label. Matplotlib would read $…$ as mathematics, and hide one that starts with _."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in name)
    if len(shown) > longest:
        shown = f"{shown[: longest // 3]}…{shown[-2 * longest // 3 :]}"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def log_abscissa(ax: Axes, sparse: bool = False) -> None:
    ax.set_xscale("log")
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 3) if sparse else (1, 2, 5)),
        major_formatter=FormatStrFormatter("%g"),
        minor_formatter=NullFormatter(),
    )


def draw_histogram(ax: Axes, values: Array, label: str, **style: Any) -> None:
    bins = int(np.clip(np.sqrt(len(values)), 5, 50))
    ax.stairs(
        *np.histogram(values, bins, density=True), label=label, **(style or {"fill": True, "color": PALE})
    )


def gaussian_curve(deviation: float = 1.0) -> tuple[Array, Array]:
    z = np.linspace(-4, 4, 161)
    return z * deviation, np.exp(-(z**2) / 2) / (deviation * math.sqrt(2 * math.pi))


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def expect(result: object, kind: type[Kind]) -> Kind:
    if not isinstance(result, kind):
        raise InputError(f"result is a {type(result).__name__}; this plot needs one {kind.__name__}")
    return result
