"""Tables as data and as LaTeX, figures as PDF, and what the terminal leaves out."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table as Data
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw.report.content import Cell, Table, file_names, report_of, with_error
from isw.report.latex import escaped, table_as_latex
from tests.report.kinds import AWKWARD, MAKERS, example

every_kind = pytest.mark.parametrize("kind", MAKERS)
A_NUMBER = re.compile(r"[-+<>≤!( ]*\d[-+\d.,e%*±°′()\[\] ]*( to [-\d.]+)?")
COMMANDS = r"\input{absent} \end{table} 100% a_b #1 ~^ [x] <|> -- \\ Dupé ⁻¹²"


@every_kind
def test_every_printed_number_is_a_number_in_the_tables(kind):
    report, tables = report_of(example(kind)), example(kind).tables(details=True)
    assert len(tables) == len(report.tables) > 0
    for printed, table in zip(report.tables, tables.values(), strict=True):
        assert len(table) == len(printed.rows)
        words = [
            str(cell) for column in table.itercols() if column.dtype.kind not in "fib" for cell in column
        ]
        assert [word for word in words if A_NUMBER.fullmatch(word)] == []


def test_values_and_errors_are_unrounded_and_apart():
    result = example("detection")
    row = result.tables()["summary"][0]
    assert row["Test"] == "Exact cut-sky amplitude λ"
    assert (row["Value"], row["Value error"]) == (result.exact.value, result.exact.total_error)
    assert (row["p"], row["z"], row["p extrapolated"]) == (result.exact.pvalue, result.exact.z, False)
    assert result.tables(details=True)["summary"]["Bootstrap p"][0] is np.ma.masked

    fit = example("fit")
    row = fit.tables()["summary"][0]
    assert (row["Mean"], row["68% low"], row["68% high"]) == (fit.mean["A"], *fit.interval["A"])


def test_each_treatment_has_its_own_columns():
    result = example("large_angles")
    ((name, treatment),), table = result.treatments.items(), result.tables()["large_angles"]
    assert sorted(table[f"{name} p"]) == sorted([*treatment.pvalues.values(), treatment.joint_pvalue])


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(0.984, 0.263, "0.98 ± 0.26"), (-0.001, 3.21, "0.0 ± 3.2"), (1.234e-7, 2.1e-9, "1.234e-07 ± 2.1e-09")],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text


@every_kind
def test_written_tables_read_back(kind, tmp_path):
    result = example(kind)
    paths = isw.write_tables(result, tmp_path / "tables", details=True)
    assert sorted(paths) == sorted((tmp_path / "tables").iterdir())
    for name, table in result.tables(details=True).items():
        read = Data.read(tmp_path / "tables" / f"{name}.ecsv", encoding="utf-8")
        assert read.colnames == table.colnames and read.meta == table.meta
        for column in table.itercols():
            if column.dtype.kind in "fi":
                np.testing.assert_equal(read[column.name].tolist(), column.tolist())


@given(st.lists(st.text("aA2_ ./\\日\0", max_size=4)))
def test_names_of_files_are_safe_and_distinct(titles):
    names = file_names(titles)
    assert len(set(names)) == len(titles)
    assert all(re.fullmatch("[a-z0-9_]+", name) for name in names)


def test_tables_replace_their_own_files_and_no_others(tmp_path):
    result = example("forecast")
    isw.write_tables(result, tmp_path)
    isw.write_tables(result, tmp_path)
    with pytest.raises(isw.InputError, match="also an input"):
        isw.write_tables(result, tmp_path, keep=[tmp_path / "summary.ecsv"])
    (tmp_path / "summary.tex").write_text(r"\section{Summary}")
    with pytest.raises(isw.InputError, match="holds text"):
        isw.write_tables(result, tmp_path)
    assert (tmp_path / "summary.tex").read_text() == r"\section{Summary}"


def test_figures_are_pdf_files_that_journals_take(tmp_path):
    (path,) = isw.write_figures(example("forecast"), tmp_path / "figures")
    first = path.read_bytes()
    assert first.startswith(b"%PDF") and b"/Type3" not in first and b"/FontFile2" in first
    assert isw.write_figures(example("forecast"), tmp_path / "figures")[0].read_bytes() == first


@given(st.text(COMMANDS + AWKWARD + "$`\n\u0301\udce9"))
def test_no_text_becomes_latex(text):
    latex = re.sub(
        r"\$[^$]*\$|\\[#$%&_{}]", "", re.sub(r"\\textbackslash\{\}", "", escaped(text)).replace(r"\$", "")
    )
    assert latex.isascii() and not re.search("[%&#_$\n]", latex)
    assert latex.count("{") == latex.count("}")
    assert set(re.findall(r"\\([a-zA-Z]{2,})", latex)) <= {"texttt", "char", "ldots", "ss"}


def test_numbers_are_typeset_and_names_are_not():
    latex = table_as_latex(Table("", ["a", "b"], [["-1e-05", Cell("-1.5e-05 ± 2", -1.5e-5)]]), "t", "T")
    assert r"-1e-05 & $-$1.5$\times$10$^{-5}$ $\pm$ 2 \\" in latex


def test_every_table_compiles(tmp_path):
    program = shutil.which("pdflatex") or pytest.skip("install texlive-latex-base to compile the tables")
    tables = [text for kind in MAKERS for text in example(kind).latex(details=True).values()]
    tables.append(
        table_as_latex(Table("", [COMMANDS], [["[1]"], ["*"], [AWKWARD]], [COMMANDS]), "t", COMMANDS)
    )
    body = "\\clearpage\n".join(tables)
    (tmp_path / "a.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}")
    command = [program, "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "a.log").read_text()


def printed(capsys, result, **options):
    isw.show(result, **options)
    return " ".join(capsys.readouterr().out.split())


@every_kind
def test_the_terminal_leads_with_the_verdict(kind, capsys):
    report = report_of(example(kind))
    opening = " ".join(f"{report.title} {report.verdict} {report.quote}".replace("\x07", r"\x07").split())
    assert printed(capsys, example(kind)).startswith(opening)


def test_comparisons_with_the_paper_come_on_request(capsys):
    result = example("detection")
    short, whole = printed(capsys, result), printed(capsys, result, details=True)
    assert (
        f"To quote: the exact amplitude λ = {with_error(result.exact.value, result.exact.total_error)}"
        in short
    )
    for words in ("Paper's σ", "Bootstrap p", "K6", "Goodness of fit"):
        assert words in whole and words not in short
    assert "--details" in short and "--details" not in whole


def test_a_doubt_qualifies_the_number_to_quote(capsys):
    text = printed(capsys, replace(example("detection"), doubts=("The mask looks inverted.",)))
    assert text.index("The mask looks inverted.") < text.index("To quote, once the failed checks")


def test_a_long_list_of_assumptions_comes_on_request(capsys):
    result = replace(example("detection"), assumptions=tuple(f"Fact {index}." for index in range(30)))
    short = printed(capsys, result)
    assert "Fact" not in short and "the 31 assumptions" in short and "The seed is 2." in short
    assert "Fact 29." in printed(capsys, result, details=True)
    assert "Fact 9." in printed(capsys, replace(result, assumptions=result.assumptions[:10]))
