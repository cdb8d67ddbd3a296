"""Handing a large file's tidy stretches to Arrow changes no result, line number or message."""

import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset, InputError
from abc_control.common.messages import held_warnings
from abc_control.corpus.readers.cells import numeric, texts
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
    split_plain, taken = delimited._split_plain, []
    monkeypatch.setattr(delimited, "_split_plain", lambda *_: None)
    expected = outcome(path)

    def noted(*arguments):
        taken.append(split_plain(*arguments))
        return taken[-1]

    monkeypatch.setattr(delimited, "_split_plain", noted)
    monkeypatch.setattr(delimited, "_STRETCH", 1000)
    monkeypatch.setattr(texts, "BLOCK_TEXTS", 16)
    assert outcome(path) == expected
    assert any(taken)


def test_a_column_that_turns_to_text_in_a_later_stretch_keeps_its_spellings(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_STRETCH", 100)
    (path := tmp_path / "log.csv").write_text("x,action\n" + "007,0\n" * 50 + "a,1\n" * 60)
    assert Dataset.read(path).schema.features[0].labels == ("007", "a")


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns"])
@pytest.mark.parametrize("step", ["10min", "600250ms", "600000000001ns"])
def test_many_timestamps_are_sorted_and_shown_as_pandas_prints_them(zone, step, monkeypatch):
    monkeypatch.setattr(texts, "BLOCK_TEXTS", 16)
    times = pd.date_range("2024-03-09 22:00", periods=60, freq=step, tz=zone, unit="ns")
    log = pd.DataFrame({"time": times, "x": np.arange(60) / 7, "action": 1})
    for frame in (log, log[::-1]):
        assert Dataset.read(frame).times.tolist() == list(map(str, times))


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_timestamps_are_not_tried_as_numbers_one_by_one(name, tmp_path, monkeypatch):
    times = pd.date_range("2024-01-01", periods=25_000, freq="s")
    log = pd.DataFrame({"time": times, "x": np.arange(25_000) % 7, "action": 1})
    write = log.to_csv if name.endswith("csv") else log.to_parquet
    write(tmp_path / name, index=False)
    parse_number, tried = numeric.parse_number, []

    def noted(text, mark):
        tried.append(text)
        return parse_number(text, mark)

    monkeypatch.setattr(numeric, "parse_number", noted)
    Dataset.read(tmp_path / name)
    assert len(tried) < 1000
