import base64
import json
import re
import shutil
import subprocess
from functools import cache
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw._base.results import Result
from isw.report.content import Report, Table, report_of
from isw.report.figures import figures_of
from isw.report.loading import KINDS
from isw.report.page import as_text, findings, tag
from tests.report.kinds import AWKWARD, MAKERS, example

every_kind = pytest.mark.parametrize("kind", MAKERS)


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)
        self.close()

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def words_of(report):
    cells = [cell.rstrip() for table in report.tables for row in (table.header, *table.rows) for cell in row]
    notes = [note for table in report.tables for note in table.notes]
    return [report.title, report.verdict, *cells, *notes, *report.assumptions]


@pytest.fixture(scope="module")
def page_of(tmp_path_factory):
    """The page of each kind, made from its saved JSON."""
    folder = tmp_path_factory.mktemp("pages")

    @cache
    def page(kind):
        example(kind).save(folder / "result.json")
        isw.write_report(
            isw.load_result(folder / "result.json"), folder / "page.html", command="isw '<a>' --b"
        )
        return (folder / "page.html").read_text("utf-8")

    return page


def test_no_kind_of_result_is_left_out():
    for name in isw.__all__:
        getattr(isw, name)
    ours = {kind for kind in Result.__subclasses__() if kind.__module__.startswith("isw.")}
    assert ours == set(KINDS)
    assert {kind.kind for kind in ours} == set(MAKERS)


@every_kind
def test_json_loads_back_equal(kind, tmp_path):
    result = example(kind)
    result.save(tmp_path / "saved.json")
    loaded = isw.load_result(tmp_path / "saved.json")
    assert loaded == result == type(result).load(tmp_path / "saved.json")
    assert report_of(loaded) == report_of(result)
    assert loaded != example("forecast" if kind != "forecast" else "bootstrap")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"format": "isw.other", "format_version": 1}',
        '{"format": "isw.demo", "format_version": 1}',
    ],
)
def test_other_files_do_not_load(text, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(isw.InputError, match=r"other\.json"):
        isw.load_result(tmp_path / "other.json")


@every_kind
def test_a_notebook_shows_the_whole_report(kind):
    shown = Parsed(example(kind)._repr_html_())
    assert [words for words in words_of(report_of(example(kind), False)) if words not in shown.text] == []


@every_kind
def test_the_page_is_whole_and_self_contained(kind, page_of):
    page, result = Parsed(page_of(kind)), example(kind)
    wanted = [*words_of(report_of(result, misleading=False)), "isw '<a>' --b", isw.__version__]
    wanted += [f"seed{result.seed}"] if getattr(result, "seed", None) else []
    assert [words for words in wanted if words not in page.text] == []
    assert not {"script", "link", "a", "b"} & {name for name, _ in page.tags}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert sources
    for source in sources:
        form, content = re.fullmatch("data:image/(.*);base64,(.*)", source).groups()
        if form != "jpeg":
            assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")


def test_an_awkward_name_stays_text(page_of):
    assert AWKWARD in Parsed(page_of("detection")).text
    assert AWKWARD in Parsed(page_of("multipoles")).text


@given(st.text("<>&\"'/!-;#ab ", min_size=1).map(lambda text: f"</td>{text}."))
def test_no_text_becomes_markup(text):
    def shown(words):
        report = Report(words, words, [Table(words, [words], [[words]], [words])])
        return Parsed(as_text(tag("div", findings(report))))

    assert shown(text).tags == shown("plain").tags
    assert shown(text).text == 5 * text


def test_the_page_ignores_the_users_style_and_keeps_it(page_of, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        isw.write_report(example("bootstrap"), tmp_path / "page.html", command="isw '<a>' --b")
        assert matplotlib.rcParams["text.usetex"]
    assert (tmp_path / "page.html").read_text("utf-8") == page_of("bootstrap")


def test_a_file_name_that_is_not_utf8_is_shown(tmp_path):
    isw.write_report(example("bootstrap"), tmp_path / "page.html", command="isw caf\udce9.fits")
    assert "caf?.fits" in (tmp_path / "page.html").read_text("utf-8")


def test_a_stack_is_refused_by_name(tmp_path):
    with pytest.raises(isw.InputError, match="one of its items"):
        isw.write_report([example("bootstrap")], tmp_path / "page.html")


PROBE = """<script>onload = () => document.title = JSON.stringify({
  widths: [...document.images].map(image => image.naturalWidth),
  overflow: document.documentElement.scrollWidth - innerWidth,
  rule: getComputedStyle(document.querySelector(".verdict")).borderLeftWidth,
  text: document.body.innerText,
})</script>"""


def test_the_page_opens_in_chromium(page_of, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("install chromium to open the report in a browser")
    (page := tmp_path / "page.html").write_text(page_of("detection") + PROBE, "utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--window-size=500,800",
    ]
    command = [
        browser,
        *options,
        *offline,
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        page.as_uri(),
    ]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    seen = json.loads(unescape(re.search("<title>(.*?)</title>", run.stdout)[1]))
    assert len(seen["widths"]) == len(list(figures_of(example("detection"))))
    assert min(seen["widths"]) > 500
    assert seen["overflow"] <= 0
    assert seen["rule"] == "4px"
    assert report_of(example("detection")).verdict in seen["text"]
    assert '<b onload="x">' in seen["text"]
