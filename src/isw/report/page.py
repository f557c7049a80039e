"""A result as one self-contained page, or as a notebook's output.

The HTML is built as a tree, so no file name or header can become markup.
"""

import base64
import io
import re
from collections.abc import Iterable
from importlib.resources import files
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, tostring

from isw._base.environment import environment
from isw._base.files import atomic_output
from isw._base.results import Result
from isw._base.types import FilePath
from isw.report.content import Detail, Report, Table, report_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAP_DPI = 150
PIXELS_PER_INCH = 96


def write_report(result: Result, path: FilePath, *, command: str | None = None) -> None:
    """Write one HTML file with the verdict, tables, plots, assumptions, seed and versions.

    Parameters
    ----------
    result : any result, such as a `Detection`, `Anomalies`, `Campaign` or `Forecast`
    path : path
        Written whole or not at all. The page has no scripts and loads nothing else.
    command : str, optional
        The command or code that made the result, to be shown on the page.

    Returns
    -------
    None

    Examples
    --------
    >>> import isw, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     isw.write_report(isw.forecast("2mass", lmax=10), f"{folder}/forecast.html")
    """
    report = report_of(result, misleading=False)
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", report.title),
        stylesheet("report"),
        stylesheet("page"),
    ]
    with atomic_output(path) as scratch:
        parts = [tag("h1", report.title), *findings(report), *_figures(result)]
        if report.assumptions:
            parts.append(tag("section", [tag("h2", "Assumptions"), assumptions(report)]))
        body = tag("body", [tag("main", [*parts, _provenance(result, command)], "isw")])
        page = as_text(tag("html", [tag("head", head), body], lang="en"))
        scratch.write_text(f"<!DOCTYPE html>\n{page}\n", encoding="utf-8")


def notebook_html(result: Result) -> str:
    """The page without its plots and details, in the notebook's own colours."""
    report = report_of(result, details=False)
    parts = [stylesheet("report"), tag("h1", report.title), *findings(report)]
    if report.assumptions:
        parts.append(tag("details", [tag("summary", "Assumptions"), assumptions(report)]))
    # These classes keep MathJax 2 and 3 from reading $…$ in a file name as mathematics.
    return as_text(tag("div", parts, "isw tex2jax_ignore mathjax_ignore"))


def _figures(result: Result) -> list[Element]:
    from isw.report.figures import drawing, figures_of

    # The page looks the same whatever the user's matplotlibrc says, and is the same from run to run.
    with drawing("default", {"svg.hashsalt": "isw"}):
        return [
            tag("figure", [tag("h2", title), _image(figure, title), tag("figcaption", caption, "note")])
            for title, figure, caption in figures_of(result)
        ]


def _image(figure: "Figure", title: str) -> Element:
    """Maps are far smaller as JPEG, and lines are sharper as SVG."""
    image, has_maps = io.BytesIO(), any(ax.images for ax in figure.axes)
    if engine := figure.get_layout_engine():  # Left to savefig, the layout costs a second drawing.
        engine.execute(figure)
        figure.set_layout_engine(None)
    if has_maps:
        figure.savefig(image, format="jpeg", dpi=MAP_DPI, pil_kwargs={"quality": 88, "subsampling": 0})
    else:
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = (
        f"data:image/{'jpeg' if has_maps else 'svg+xml'};base64,{base64.b64encode(image.getvalue()).decode()}"
    )
    return tag("img", src=source, alt=title, width=f"{figure.get_figwidth() * PIXELS_PER_INCH:.0f}")


def _provenance(result: Result, command: str | None) -> Element:
    seed = getattr(result, "seed", None)
    facts = ({} if seed is None else {"seed": str(seed)}) | environment()
    entries = (tag("div", [tag("dt", name), tag("dd", value)]) for name, value in facts.items())
    # Lines then break between options, and not after a hyphen.
    typed = [tag("pre", (tag("span", part) for part in re.split("(?<= )(?=--)", command)))] if command else []
    return tag("section", [tag("h2", "To reproduce"), *typed, tag("dl", entries)])


def tag(name: str, content: str | Iterable[Element] = "", role: str = "", /, **attributes: str) -> Element:
    """An element that holds text or other elements. `role` is its class."""
    element = Element(name, attributes | ({"class": role} if role else {}))
    if isinstance(content, str):
        element.text = content
    else:
        element.extend(content)
    return element


def as_text(element: Element) -> str:
    # A file name that is not valid UTF-8 reaches Python as surrogates, which cannot be written.
    return tostring(element, "unicode", "html").encode(errors="replace").decode()


def stylesheet(name: str) -> Element:
    return tag("style", files("isw.report").joinpath("data", f"{name}.css").read_text("utf-8"))


def findings(report: Report) -> list[Element]:
    quote = [tag("p", report.quote, "quote")] if report.quote else []
    return [tag("div", [tag("p", report.verdict), *quote], "verdict"), *map(_table, report.tables)]


def assumptions(report: Report) -> Element:
    return tag("ul", (tag("li", sentence) for sentence in report.assumptions))


def _table(table: Table) -> Element:
    head = tag("thead", [tag("tr", (tag("th", name.rstrip(), scope="col") for name in table.header))])
    body = tag("tbody", (tag("tr", (tag("td", cell.rstrip()) for cell in row)) for row in table.rows))
    is_folded = isinstance(table.title, Detail)
    title = [tag("summary" if is_folded else "h2", table.title)] if table.title else []
    notes = [tag("p", note, "note") for note in table.notes]
    return tag(
        "details" if is_folded else "section",
        [*title, tag("div", [tag("table", [head, body])], "scrolls"), *notes],
    )
