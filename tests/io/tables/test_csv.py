import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.io.tables import csv as csv_columns
from panorai_scroliq.io.tables.csv import read_columns


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "points.csv"

    def read(text, faults=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = read_columns(path, ("id", "x", "y"))
        return columns.labels("id"), columns.numbers("x", "y", faults=faults).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y\na,1.5,-2\nb,1000,4\n",
        "\ufeffID;X;Y\r\na;1,5;-2\r\nb;1000;4",
        "Y\tnote\t X \tId\r-2\t\t1.5\ta\r4\tx, y\t1E+03\tb\r",
        'sep=,\nMy "points, 2026\n\n# id, x, y,,\n,,\na, "1.5", \u22122,,\n\n# end\nb,1000,4\n',
        'id,x,y,note\na,1.5,-2\nb,+1000,4.,"one, ""two""\nthree",,\n',
        "id,x,y\na,1.5,-2,\nb,1000,4,\n",
        ',id,x,y\n0,a,"1,5",-2\n,id,x,y\n1,b,1000,4\n',
    ],
)
def test_forms_of_one_table_read_alike(read, text):
    assert read(text) == (["a", "b"], [[1.5, -2], [1000, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;x;y\na;1,234;2", "line 2, column x is '1,234', where the comma may be"),
        ("id;x;y\na;1.5;2\nb;1;2,5", "line 3, column y is '2,5'"),
        ("id;x;y\na;1.234,5;2", "thousands"),
        ("id,x,y\na,1,5,2", "line 2 has 4 cells for 3 columns"),
        ("id,x,y\n\na,1", "line 3, column y is empty"),
        ("id,x,y\na,#N/A,1", "column x is '#N/A', not a finite number"),
        ("id,x,y\na,1_0,1", "'1_0'"),
        ("id,x,y\na,1e999,1", "not a finite number"),
        ("id,x,y\n,1,1", "column id is empty"),
        ("id,x,y,X\na,1,1,1", "2 columns named 'x'"),
        ('id,x,y\na,1,1\n"b,1,1\nc,1,1', "line 3 is not valid CSV"),
        ('id,x,y\n"a,1,1\n"b",1,1', "line 2 is not valid CSV"),
        ('id,x,y,note\na,1,1,"two\r\nlines"\n\nb,1\nc,1,1,', "line 5, column y is empty"),
        ("title\nid,x,z\na,1,1", r"columns \(id, x, y\). Line 2 has 'id', 'x', 'z'"),
        ("", "no header"),
        ("id,x,y".encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_name_the_file_and_the_place(read, text, message):
    with pytest.raises(ps.InputError, match=rf"points\.csv.*{message}"):
        read(text)


def test_faulty_rows_can_be_noted_and_blanked(read):
    faults = {}
    _, values = read("id,x,y\na,1,2\nb,3,oops\nc,5,6,7", faults)
    np.testing.assert_array_equal(values, [[1, 2], [np.nan] * 2, [np.nan] * 2])
    assert sorted(faults) == [1, 2]


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(csv_columns, "MAX_CSV_BYTES", 5)
    with pytest.raises(ps.InputError, match="limit"):
        read("id,x,y\n")


@settings(max_examples=300)
@given(
    st.sampled_from(["", "id,x,y\n", "id;x;y\n"]), st.text('idxy01e-.,;\t"#\r\n\0 é', max_size=30)
)
def test_any_text_gives_finite_numbers_or_our_error(read, header, body):
    with contextlib.suppress(ps.InputError):
        labels, values = read(header + body)
        assert len(labels) == len(values)
        assert np.isfinite(values).all()
