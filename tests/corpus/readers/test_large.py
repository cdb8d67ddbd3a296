"""Handing a large file's tidy stretches to pandas changes no result, line number or message."""

import numpy as np
import pytest

from abc_control import Dataset, InputError
from abc_control.common.messages import held_warnings
from abc_control.corpus.readers.cells import texts
from abc_control.corpus.readers.formats import delimited

HEADER = "episode,time,x,kind,action"
ROWS = [
    f"{i // 10},2024-01-01 00:{i // 60:02}:{i % 60:02},{x!r},{'ab'[i % 3 == 0]},{i % 2}"
    for i, x in enumerate(np.random.default_rng(0).normal(size=60).tolist())
]
ODD = "4,2024-01-01 00:00:45,{},{},1"


def outcome(path):
    with held_warnings() as said:
        try:
            data = Dataset.read(path)
        except InputError as error:
            return str(error)
    arrays = data.observations, data.actions, data.lines, data.times
    return repr([array.tolist() for array in arrays]), data.schema.features, said


@pytest.mark.parametrize("style", ["plain", "windows", "german"])
@pytest.mark.parametrize(
    "row",
    [
        *(ODD.format(x, "a") for x in ("", "NA", " 1.5 ", "-", "True", "1_0", "inf", '"1,234"')),
        *(ODD.format(1, k) for k in ("NA", '"a"', '"a"b', '"a', '"a,\n\nb"', "a\0b", " a  b", "é")),
        *("", ",,,,", HEADER, "# a note", "4,2024-01-01 00:00:45,1", ODD.format(1, "a,a")),
        ROWS[45] + "\r",
        pytest.param(ODD.format(1, "a" * 140_000), id="long"),
    ],
)
def test_stretches_read_as_the_csv_module_reads_them(row, style, tmp_path, monkeypatch):
    text = "\n".join([HEADER, *ROWS[:45], row, *ROWS[46:], ""])
    if style == "german":
        text = text.translate(str.maketrans(",.", ";,"))
    path = tmp_path / "log.csv"
    path.write_text(text, "utf-8", newline="\r\n" if style == "windows" else "")
    counts, add_regular = [], delimited.add_regular
    monkeypatch.setattr(delimited, "add_regular", lambda *_: 0)
    expected = outcome(path)

    def counted(*arguments):
        counts.append(add_regular(*arguments))
        return counts[-1]

    monkeypatch.setattr(delimited, "add_regular", counted)
    monkeypatch.setattr(delimited, "_FIRST_STRETCH", 100)
    monkeypatch.setattr(delimited, "_STRETCH", 1000)
    monkeypatch.setattr(texts, "BLOCK_TEXTS", 16)
    assert outcome(path) == expected
    assert any(counts)
