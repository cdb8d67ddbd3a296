"""A file as people save it gives the same Dataset as a clean one, or a message."""

import gzip
import re
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from abc_control.common.errors import InputError, InputWarning
from abc_control.corpus.dataset import Dataset

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "id,heart_rate,ward,action\n1,1234.5,Süd,on\n1,,Nord,off\n2,-0.25,Süd,on\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, **roles):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Dataset.read(path, **roles)

    return read


def check(read, content):
    data = read(content, episode="id", features=["heart_rate", "ward"])
    assert_array_equal(data.observations, [[1234.5, 1], [np.nan, 0], [-0.25, 1]])
    assert data.schema.features[1].labels == ("Nord", "Süd")
    assert [data.schema.action.decode(action) for action in data.actions] == ["on", "off", "on"]
    assert data.episode_ids == (1, 2)
    return data


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "bracketed negative": CLEAN.replace("-0.25", "(0.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "spaces": CLEAN.replace(",", " , "),
    "header words": CLEAN.replace("heart_rate", "Heart Rate").replace("action", "ACTION"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("n\n", "n,\n").replace("action,", "action"),
    "blank rows": "\n" + CLEAN.replace("off\n", "off\n \n,,,\n"),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    **{na: CLEAN.replace(",,", f",{na},") for na in ("NA", "n/a", "NaN", "Null", "#N/A")},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
}


@pytest.mark.parametrize("name", SAME)
def test_a_resaved_file_reads_like_the_clean_one(read, name):
    check(read, SAME[name])


@pytest.mark.parametrize(
    ("content", "message", "lines"),
    [
        (CLEAN.encode("cp1252"), "Windows-1252", [2, 3, 4]),
        ("Ward log\nExported,today\n\n" + CLEAN, "skipped 2 rows above the header", [5, 6, 7]),
        (CLEAN.replace("2,", "id,heart_rate,ward,action\n2,"), "header again", [2, 3, 5]),
        (CLEAN.replace("action", "action,note"), "3 rows with fewer cells", [2, 3, 4]),
    ],
)
def test_what_was_assumed_or_skipped_is_reported(read, content, message, lines):
    with pytest.warns(InputWarning, match=message):
        assert check(read, content).lines.tolist() == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_tiny_file_keeps_its_characters(read, encoding):
    for label in ("é", "Ærø", "año", "°C", "€", "œuf", "Größe"):
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            data = read(f"x,action\n{label},1".encode(encoding))
        assert data.schema.features[0].labels == (label,)


def test_a_late_accent_decides_the_encoding(read):
    with pytest.warns(InputWarning, match="Windows-1252"):
        data = read(b"x,action\n" + (b"a" * 1000 + b",0\n") * 300 + b"\xe9,1\n")
    assert data.schema.features[0].labels[-1] == "é"


def test_a_named_encoding_yields_to_unicode(read):
    assert read("x,action\nŁódź,1\n", encoding="cp1250").schema.features[0].labels == ("Łódź",)


def test_colour_codes_are_not_binary(read):
    assert read("x,action\n1,\x1b[1mon\x1b[0m\n").schema.action.labels == ("on",)


def test_lines_count_blank_rows_and_quoted_newlines(read):
    data = read('x,action\n\n"two\nlines",1\n\nb,0\n')
    assert data.lines.tolist() == [3, 6]
    assert data.schema.features[0].labels == ("b", "two lines")


def test_names_that_differ_only_in_case_stay_apart(read):
    assert read("v,V,action\n1,2,0\n", features=["V", "v"]).observations.tolist() == [[2, 1]]


def test_underscores_do_not_make_a_number(read):
    assert read("x,action\n1_0,0\n1_1,1\n").schema.features[0].labels == ("1_0", "1_1")


def test_a_column_that_turns_to_text_late_keeps_its_earlier_rows(read):
    data = read("x,action\n" + "1.5,0\n" * 15_000 + '"2,000.5",1\n')
    assert data.observations.ravel().tolist() == [1.5] * 15_000 + [2000.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (bytes(500), "is empty"),
        ("x,action\n", "only a header"),
        ("0.5,1\n0.25,0\n", "line 1 holds only numbers"),
        (bytes(range(256)), "is binary"),
        (b"SQLite format 3\0", "is a database"),
        ("x,action\nŤ,1\n".encode("cp1250"), "Give its true encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        ('{"x": 1, "action": 0}\n{"x": 2', "line 2, character 8: this is not valid JSON"),
        ("x,action\n1,0\n1,5,0\n", "line 3: 3 cells, but the header has 2"),
        (CLEAN + "end of report\n", "line 5: 'end of report' is one cell"),
        ('x,action\n1,0\n"2,0\n3,1\n', "line 3: this row cannot be split"),
        ("x,x,action\n1,2,0\n", "columns 1 and 2 are both named 'x'"),
        ("x;action\n1,234;0\n", "line 2, column 'x': '1,234' could have a decimal mark"),
        ("x;action\n1.234;0\n", "line 2, column 'x': '1.234' could have a decimal mark"),
        ("x;action\n1,5;0\n2,5;0\n3.5;1\n", "line 4, column 'x': '3.5' is not a number"),
        ("x," * 10_000 + "action\n", "10,001 columns; the limit is 10,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=r"log\.csv.*" + re.escape(message)):
        read(content)


def test_a_missing_file_a_folder_and_another_object_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        Dataset.read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        Dataset.read(tmp_path)
    with pytest.raises(InputError, match="not list"):
        Dataset.read([[1, 2]])


def test_floats_come_back_exactly_and_their_text_is_held_only_once(tmp_path):
    values = np.random.default_rng(0).normal(size=(40_000, 10))
    path = tmp_path / "log.csv"
    np.savetxt(path, values, delimiter=",", header="a,b,c,d,e,f,g,h,i,action", comments="")
    tracemalloc.start()
    try:
        data = Dataset.read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(np.hstack([data.observations, data.actions]), values)
    assert peak < path.stat().st_size + values.nbytes  # chardet sees the whole file
