"""A report as HTML. It is built as a tree, so no file name or header can become markup."""

from collections.abc import Iterable
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from isw.report.content import Detail, Report, Table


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
