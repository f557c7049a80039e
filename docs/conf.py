"""Sphinx settings. `make docs` runs the tutorials and builds the site, with no network."""

import logging
import re
import sys
from collections import defaultdict
from dataclasses import is_dataclass
from pathlib import Path
from textwrap import indent

import matplotlib as mpl
from click.testing import CliRunner
from docutils import nodes
from matplotlib.figure import Figure
from sphinx_gallery.scrapers import figure_rst, matplotlib_scraper

import isw
from isw._base.results import Result
from isw.cli.main import COMMANDS
from isw.cli.main import isw as program

project = "isw"
release = isw.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["tutorials"]
myst_heading_anchors = 3
highlight_language = "text"
default_role = "code"
smartquotes = False  # It would turn the "--" of an option into a dash.

html_theme = "furo"
html_title = f"isw {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["static"]
html_css_files = ["site.css"]
copybutton_exclude = ".gp, .go"

autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
toc_object_entries_show_parents = "hide"

# Each page of the API reference, and the subpackages whose public names it shows.
API_PAGES = {
    "Maps, masks and catalogues": ["sky"],
    "Theory": ["theory"],
    "Detection": ["detection", "tracers"],
    "Bandpowers and fits": ["spectra", "inference"],
    "Stacking": ["stacking"],
    "Filling gaps": ["filling"],
    "Mocks and campaigns": ["mocks", "campaigns"],
    "Low multipoles and anomalies": ["multipoles", "anomalies"],
    "Harmonics and statistics": ["harmonics", "stats"],
    "Results and errors": ["report", "_base"],
    "Plots": ["plots"],
    "Additions to healpy": ["healpy"],
}
HEALPY_ADDITIONS = ["install", "get_threads", "set_threads"]


def entries(thing, name):
    """A public name's directive, and after a result's those of the described records that it holds."""
    if not isinstance(thing, type):
        return [f".. autofunction:: {name}"]
    neighbours = vars(sys.modules[thing.__module__]).items() if issubclass(thing, Result) else []
    records = [
        f".. autoclass:: {record.__module__}.{key}"
        for key, record in neighbours
        if key not in isw.__all__ and is_dataclass(record) and record.__module__ == thing.__module__
        if "Attributes\n" in record.__doc__
    ]
    return [f".. autoclass:: {name}\n   :members:", *records]


def write_api_pages(app):
    names = defaultdict(list)
    for name in sorted(set(isw.__all__) - {"plots"}, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(isw, name)
        names[thing.__module__.split(".")[1]] += entries(thing, f"isw.{name}")
    names["_base"].insert(0, ".. autoclass:: isw._base.results.Result\n   :members:")
    names["plots"] = [f".. autofunction:: isw.plots.{name}" for name in isw.plots.__all__]
    names["healpy"] = [f".. autofunction:: isw.healpy.{name}" for name in HEALPY_ADDITIONS]
    folder = Path(app.srcdir, "api")
    folder.mkdir(exist_ok=True)
    for title, packages in API_PAGES.items():
        directives = dict.fromkeys(entry for package in packages for entry in names.pop(package, []))
        text = "\n\n".join([f"{title}\n{'=' * len(title)}", *directives])
        (folder / f"{packages[0]}.rst").write_text(text + "\n", "utf-8")
    assert not names, f"add {list(names)} to API_PAGES"


def write_commands_page(app):
    lines = ["Commands\n========\n\nThis is what ``isw COMMAND --help-all`` prints.\n"]
    for name in COMMANDS:
        run = CliRunner().invoke(program, [name, "--help-all"], prog_name="isw", terminal_width=110)
        assert run.exit_code == 0, run.output
        lines.append(f"isw {name}\n{'-' * 20}\n\n::\n\n{indent(run.output, '    ')}")
    Path(app.srcdir, "api", "commands.rst").write_text("\n".join(lines), "utf-8")


def hide_result_signatures(app, kind, name, thing, options, signature, returns):
    """Results are returned and never built by hand, so their attributes say all."""
    is_result = kind == "class" and signature and "Parameters\n" not in (thing.__doc__ or "")
    return ("", None) if is_result else None


def fit_links_to_site(app, page, source):
    """Links are written for a code host, where a tutorial is its source and the README is one folder up."""
    if page == "index":
        readme = Path(app.srcdir).parent.joinpath("README.md").read_text("utf-8").partition("\n## Manual")[0]
        readme = re.sub(r"\]\((?!\w+:|#)", "](../", readme).replace("](../docs/", "](")
        source[0] = readme + source[0][source[0].index("\n```{toctree}") :]
    source[0] = re.sub(r"(\]\((?:\.\./)?)tutorials/(\w+)\.py", r"\1executed/\2.rst", source[0])


def link_public_names(app, tree, page):
    """`isw.detect` in the text leads to its entry in the API reference, as does `detect` in the index."""
    known = app.env.domains.python_domain.objects
    for literal in list(tree.findall(nodes.literal)):
        text = literal.astext()
        entry = known.get(f"isw.{text}" if page == "reference" or page.startswith("api/") else text)
        if entry and not isinstance(literal.parent, nodes.reference | nodes.title):
            address = f"{app.builder.get_relative_uri(page, entry.docname)}#{entry.node_id}"
            literal.replace_self(nodes.reference("", "", literal.deepcopy(), refuri=address, internal=True))


def last_figure(block, block_vars, gallery_conf):
    """As in a notebook, a cell shows pyplot's figures, or the figure that it ends with."""
    names = block_vars["example_globals"]
    figure, names["___"] = names.get("___"), None  # Where sphinx-gallery keeps a cell's last value.
    if not isinstance(figure, Figure):
        return matplotlib_scraper(block, block_vars, gallery_conf)
    path = next(block_vars["image_path_iterator"])
    figure.savefig(path, dpi=130)
    return figure_rst([path], gallery_conf["src_dir"], "The figure that this cell draws")


mpl.use("agg")
logging.getLogger("healpy").setLevel(logging.WARNING)  # The theme turns on every library's INFO messages.
suppress_warnings = ["config.cache"]  # The scraper is a function, which Sphinx cannot keep between builds.
sphinx_gallery_conf = {
    "examples_dirs": "tutorials",
    "gallery_dirs": "executed",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "image_scrapers": (last_figure,),
    "capture_repr": (),
    "reset_modules": ("matplotlib",),
    "first_notebook_cell": "%matplotlib inline",
    "download_all_examples": False,
    "show_signature": False,
    "write_computation_times": False,
    "remove_config_comments": True,
    "abort_on_example_error": True,
    "run_stale_examples": True,
}


def setup(app):
    app.connect("builder-inited", write_api_pages)
    app.connect("builder-inited", write_commands_page)
    app.connect("autodoc-process-signature", hide_result_signatures, priority=100)
    app.connect("source-read", fit_links_to_site)
    app.connect("doctree-resolved", link_public_names)
