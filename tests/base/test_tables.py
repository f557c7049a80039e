import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from isw import InputError
from isw._base.tables import text
from isw._base.tables.formats import open_tables
from isw._base.tables.table import plain_name


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_tables(
            tmp_path / "table", lambda name: bool(re.fullmatch(r"z|n|name\d", plain_name(name)))
        ) as [table]:
            return table, np.array(table.read(table.data_columns()))

    return read


@given(
    values=arrays(float, st.tuples(st.integers(1, 6), st.integers(2, 5)), elements=st.floats(-1e9, 1e9)),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    start=st.sampled_from(["", "\ufeff", "Survey of 2014, 0.01 < z < 0.1\n\n", "# a comment\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_any_dialect_gives_the_same_numbers(read, values, dialect, start, ending):
    separator, mark = dialect
    rows = [[f"Name_{index}" for index in range(values.shape[1])]]
    rows += [[f"{value:.17e}".replace(".", mark) for value in row] for row in values]
    table, columns = read(start + ending.join(map(separator.join, rows)))
    assert_array_equal(columns.T, values)
    assert table.find("name1") == 1


@given(st.binary(max_size=60) | st.text('0123456789.,;\t e-"#z\n', max_size=60))
def test_anything_else_is_read_or_refused(read, content):
    try:
        _, columns = read(content)
    except InputError:
        return
    assert np.isfinite(columns).all()


@pytest.mark.parametrize(
    "content",
    [
        'z,n\n"0,5","2"\n"1,5","-30"',
        "z, n\n0.5, 2 # first\n1.5, −3D1\n",
        ";;;\n;z;n;\n;0,5;2;\n;;;\n;1,5;-30;\n",
        "z\t\tn [sr^-1]\n0.5\t\t2\n1.5\t-30\n",
        "z,n,status\n.5,2.,checked\n1.5,-3e+1,to do\n",
        ",z,n\n0,0.5,2\n1,1.5,-30\n",
        '"z" "n"\n"1" 0.5 2\n"2" 1.5 -30\n',
        "# z n\n# made today\n0.5 2\n#1 7\n1.5 -30\n",
        "# Columns: z, n\n0.5 2\n1.5 -30\n",
        "z\tn\n \tdeg-2\n---\t---\n0.5\t2\n1.5\t-30\n",
        "```\n| z | n |\n|---|---|\n| 0.5 | 2 |\n| 1.5 | -30 |\n```\n",
        'sep=,\nremark,z,n\n"two\nlines",0.5,2\n#N/A,1.5,-30\n',
        "z n remark\n0.5 2 fine\n1.5 -30 to be checked\n",
        "z,n\n0.5,2\nz,n\n1.5,-30\n",
        "bin,z,n\nnear,0.5,2\nfar,1.5,-30\nTotal,2,-28\n",
        "Größe\nZ N\n0.5 2\n1.5 -30".encode("cp1252"),
    ],
)
def test_tables_as_people_save_them(read, content):
    table, columns = read(content)
    assert_array_equal(columns, [[0.5, 1.5], [2, -30]])
    assert table.find("n") == table.find("z") + 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("z,n\nNaN,1\n0.2,2\n0.3,3", "line 2: 'NaN'"),
        ("z,n\n#DIV/0!,1\n0.2,2\n0.3,3", "line 2: '#DIV/0!'"),
        ("z n\n0.1\n0.2 2\n0.3 3", "line 2: expected 2"),
        ("0.1 1\n0.2 2 7\n0.3 3", "line 2: expected 2"),
        ("0.1,1\n0.2,2\nRest,3", "line 3: 'Rest'"),
        ("z,n\nabout 0.1,1\n0.2,2\n0.3,3", "line 2: 'about 0.1'"),
        ("z,n\n0.1,1,200\n0.2,2,500", "line 2: expected 2 values, found 3"),
        ("z n\n0.1 900\n0.2 2 500\n0.3 800", "line 3: expected 2 values, found 3"),
        ('remark,z,n\n",0.1,1\n",0.2,2\nx,0.3,3\nx,0.4,4', "line 2: a quote"),
        ("0.1;1,5\n0.2;5", "decimals or thousands"),
        ("1;1,234\n2;5", "decimals or thousands"),
        ("1 1e999\n2 5", "line 1"),
        ("z n\n", "no usable rows"),
        ("0.1 1\n0.2 2".encode("utf-16"), "UTF-16"),
    ],
)
def test_damage_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content", ['z,n\n0.5,"2,500"\n1.5,30', "z;n\n0,5;2.500\n1,5;30", "z;n\n0,5;2\xa0500\n1,5;30"]
)
def test_thousands_are_read_where_other_cells_show_the_decimal_mark(read, content):
    table, columns = read(content)
    assert_array_equal(columns, [[0.5, 1.5], [2500, 30]])
    assert "was read as 2500" in table.notes[0]


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["a", '"a b"', '"a,\nb"', "#N/A", "# gone", "5'"]),
            *[st.sampled_from(["1.5", "-2e3", "+.5", '"7"', "nan", "#N/A", "1D1", "inf"])] * 2,
            st.sampled_from(["", "", " ", " # why", "\n"]),
        ),
        max_size=6,
    ),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "  \t"]),
)
def test_pyarrow_and_the_cell_parser_agree(tmp_path, monkeypatch, rows, separator):
    rows = [("name", "z", "n", ""), *[("a", "1", "2", "")] * 9, *rows]
    (tmp_path / "table").write_text("".join(separator.join(row[:3]) + row[3] + "\n" for row in rows))
    found = []
    for least in (0, 10**9):
        monkeypatch.setattr(text, "BULK_CHARACTERS", least)
        with open_tables(tmp_path / "table", ["name", "z", "n"].__contains__, bulk=True) as [table]:
            found.append(np.hstack(list(table.blocks([2, 1], 1))))
    assert_array_equal(*found)
    assert found[0].shape[1] == sum(row[0] != "# gone" for row in rows[1:])
