"""One table gives one Dataset, whatever format holds it."""

import datetime
import gzip
import json
import re
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control import Dataset, InputError, InputWarning
from abc_control.common.errors import MissingExtraError
from abc_control.corpus.dataset import read_like
from abc_control.corpus.readers.cells import limits

pytestmark = pytest.mark.filterwarnings("error::abc_control.InputWarning")

LOG = pd.DataFrame(
    {
        "episode": [7, 3, 3, 7],
        "time": pd.to_datetime(
            ["2024-02-01 08:00", "2024-01-02 09:30", "2024-01-02", "2024-01-05"], format="ISO8601"
        ),
        "level": [0.1, np.nan, -1234.5, 2.0],
        "ward": ["Süd", "Nord", "Süd", "Nord"],
        "fever": [True, False, False, True],
        "action": ["on", "off", "on", "off"],
        "reward": [1.0, 2.0, 3.0, 4.0],
        "done": [True, False, False, False],
    }
)
ARRAYS = {
    name: np.array(cells.astype(str).tolist() if cells.dtype.kind in "OM" else cells)
    for name, cells in LOG.items()
}
JSON = {"orient": "records", "date_format": "iso"}


def write_hdf5(path):
    with h5py.File(path, "w", track_order=True) as file:
        for name, cells in ARRAYS.items():
            file[name] = np.char.encode(cells) if cells.dtype.kind == "U" else cells


WRITERS = {
    **{
        f"log.{suffix}": lambda path: LOG.to_csv(path, index=False)
        for suffix in ("csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip")
    },
    "log.tsv": lambda path: LOG.to_csv(path, index=False, sep="\t"),
    "log.tsv.gz": lambda path: LOG.to_csv(path, index=False, sep="\t"),
    "log.parquet": LOG.to_parquet,
    "categories.parquet": LOG.astype({"ward": "category", "episode": "category"}).to_parquet,
    "indexed.parquet": LOG.set_index(["episode", "time"]).to_parquet,
    "zoned.parquet": LOG.assign(time=LOG.time.dt.tz_localize("Europe/Paris")).to_parquet,
    "parquet.csv": LOG.to_parquet,
    "log.feather": LOG.to_feather,
    "log.jsonl": lambda path: LOG.to_json(path, lines=True, **JSON),
    "log.jsonl.gz": lambda path: LOG.to_json(path, lines=True, **JSON),
    "log.json": lambda path: LOG.to_json(path, indent=2, **JSON),
    "log.xlsx": lambda path: LOG.to_excel(path, index=False),
    "log.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "log.h5": write_hdf5,
}


def check(data):
    assert data.episode_ids == (3, 7)
    assert_array_equal(data.observations, [[-1234.5, 1, 0], [np.nan, 0, 0], [2, 0, 1], [0.1, 1, 1]])
    assert data.schema.features[1].labels == ("Nord", "Süd")
    assert [data.schema.action.decode(a) for a in data.actions] == ["on", "off", "off", "on"]
    assert data.rewards.tolist() == [3, 2, 4, 1]
    assert data.terminal.tolist() == [False, True]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_alike_and_needs_no_options(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = Dataset.read(tmp_path / name)
    check(data)
    assert data.sources == (name, name)
    check(read_like(tmp_path / name, Dataset.read(LOG).schema, rewards=True))


@pytest.mark.parametrize("source", [LOG, ARRAYS, LOG.set_index("episode")], ids=range(3))
def test_a_dataframe_and_a_dictionary_of_columns_read_alike(source):
    check(Dataset.read(source))


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(("sv", "jsonl"))])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for size in (len(content) // 2, len(content) - 30):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=re.escape(name)):
            Dataset.read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("log.h5", "h5py", "hdf5"),
        ("log.xlsx", "openpyxl", "xlsx"),
    ],
)
def test_an_absent_library_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=re.escape(f".[{extra}]")):
        Dataset.read(tmp_path / name)


@pytest.fixture(params=["frame", "parquet", "jsonl"])
def nested(request, tmp_path):
    def save(**columns):
        frame, path = pd.DataFrame(columns), tmp_path / "log"
        if request.param == "frame":
            return frame
        frame.to_parquet(path) if request.param == "parquet" else frame.to_json(
            path, lines=True, **JSON
        )
        return path

    return save


def test_lists_and_objects_become_columns(nested):
    seen = [{"at": [1, 2], "on": "a"}, {"at": [3, 4], "on": "b"}]
    source = nested(obs=seen, action=[[0.5, 0.25], [0.1, 0.2]])
    for data in (Dataset.read(source), Dataset.read(source, features=["obs"])):
        assert [f.name for f in data.schema.features] == ["obs.at.0", "obs.at.1", "obs.on"]
        assert data.observations.tolist() == [[1, 2, 0], [3, 4, 1]]
        assert data.actions.tolist() == [[0.5, 0.25], [0.1, 0.2]]
    assert_array_equal(read_like(source, data.schema).observations, data.observations)


def test_lists_of_unequal_length_are_refused_only_where_they_are_used(nested):
    source = nested(x=[1, 2], tags=[[1], [2, 3]], action=[0, 1])
    with pytest.raises(InputError, match=r"column 'tags'.*ignore the column"):
        Dataset.read(source)
    for options in ({"ignore": ["tags"]}, {"features": ["x"]}):
        assert Dataset.read(source, **options).observations.tolist() == [[1], [2]]


def test_an_ignored_column_may_still_go_into_the_reward(nested):
    source = nested(x=[1, 2], cost=[3, 4], info=[{"gain": 5}, {"gain": 9}], action=[0, 1])
    data = Dataset.read(source, reward="`info.gain` - cost", ignore=["cost", "info"])
    assert (data.observations.tolist(), data.rewards.tolist()) == ([[1], [2]], [2, 5])


def test_next_columns_give_final_observations_and_are_no_features(nested):
    source = nested(obs=[[1, 2], [3, 4]], next_obs=[[3, 4], [5, 6]], action=[0, 1])
    with pytest.warns(InputWarning, match="became after the action"):
        default = Dataset.read(source)
    further = read_like(source, default.schema, rewards=True)
    for data in (default, further, Dataset.read(source, features=["obs"])):
        assert data.observations.tolist() == [[1, 2], [3, 4]]
        assert data.final_observations.tolist() == [[5, 6]]


def test_json_lines_may_lack_keys_and_hold_comments(tmp_path):
    rows = [{"x": 1, "action": 0}] * 600 + [{"action": 1, "y": "late"}]
    (path := tmp_path / "log").write_text("// by a logger\n" + "\n".join(map(json.dumps, rows)))
    with pytest.warns(InputWarning, match="skipped 1 comment, first on line 1"):
        data = Dataset.read(path)
    assert_array_equal(data.observations[-2:], [[1, np.nan], [np.nan, 0]])
    assert data.lines[-1] == 602


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"x": Infinity, "action": 0}', "line 3, column 'x': inf is infinite"),
        ('{"x": 1, "x": 2, "action": 0}', "line 3: the key 'x' appears twice"),
        ("[1, 0]", "line 3: each row must be an object"),
        ('{"x": ' + "[" * 5000 + "]" * 5000 + "}", "line 3: values are nested"),
    ],
    ids=range(4),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_bad_json_line_is_named(tmp_path, row, message):
    (path := tmp_path / "log").write_text(f'{{"x": 1, "action": 0}}\n\n{row}\n')
    with pytest.raises(InputError, match=re.escape(message)):
        Dataset.read(path)


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return save


def test_a_sheet_may_have_titles_gaps_and_merged_ids(workbook):
    rows = [["Ward log"], [], ["episode", "x", "action"], [4, 1.5, 0], [None, 2, 1], [], [5, 3, 0]]
    with pytest.warns(InputWarning, match="skipped 1 row above the header"):
        data = Dataset.read(workbook(merge="A4:A5", log=rows))
    assert (data.starts.tolist(), data.lines.tolist()) == ([0, 2, 3], [4, 5, 7])


def test_the_sheet_is_found_by_its_columns_or_must_be_named(workbook):
    log = [["x", "action"], [1, 0]]
    with pytest.warns(InputWarning, match="read the sheet 'log', and not 'notes'"):
        Dataset.read(workbook(notes=[["made", "by"], ["today", "export"]], log=log))
    path = workbook(jan=log, feb=[["x", "action"], [2, 0]])
    with pytest.raises(InputError, match="several sheets"):
        Dataset.read(path)
    assert Dataset.read(path, sheet="FEB").observations.tolist() == [[2]]


def test_a_formula_without_a_saved_result_is_not_taken_for_an_empty_cell(workbook):
    with pytest.raises(InputError, match="cell A3: this formula has no saved result"):
        Dataset.read(workbook(log=[["x", "action"], [1, 0], ["=A2*2", 1]]))


@pytest.mark.parametrize(
    "rising",
    [
        [45292.25, 45292.75, 45301],
        [datetime.date(2023, 12, 31), datetime.datetime(2024, 1, 2, 8), datetime.date(2024, 2, 1)],
        [datetime.time(9, 30), datetime.time(10), datetime.time(13, 15, 30)],
        [datetime.timedelta(hours=hours) for hours in (9, 26, 50)],
    ],
)
def test_a_spreadsheets_times_sort_by_their_meaning(workbook, rising):
    rows = [["time", "x", "action"], *([rising[at], at, 0] for at in (1, 2, 0))]
    assert Dataset.read(workbook(log=rows)).observations.ravel().tolist() == [0, 1, 2]


def test_serial_dates_are_no_default_feature_and_do_not_mix_with_written_ones(workbook):
    rows = [["visit date", "x", "action"], [45292, 1, 0], [45301.5, 2, 1], [45302, 3, 1]]
    with pytest.warns(InputWarning, match="dates, written as numbers"):
        assert Dataset.read(workbook(log=rows)).observations.shape == (3, 1)
    with pytest.raises(InputError, match="line 5, column 'visit date': '13/01/2024'"):
        Dataset.read(workbook(log=[*rows, ["13/01/2024", 4, 0]]), time="visit date")


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "shift_jis"])
def test_a_named_encoding_serves_later_logs_too(tmp_path, encoding):
    label = {"cp1250": "Łódź", "cp1251": "Юг", "shift_jis": "表"}[encoding]
    (path := tmp_path / "log.csv").write_text(f"ward,action\n{label},1\n", encoding)
    schema = Dataset.read(path, encoding=encoding).schema
    assert schema.features[0].labels == (label,)
    assert read_like(path, schema).observations.tolist() == [[0]]


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "log.npz", x=np.array([{}], object), action=[0])
    LOG.to_pickle(tmp_path / "log.pkl")
    for name in ("log.npz", "log.pkl"):
        with pytest.raises(InputError, match=r"pickle.*could run code"):
            Dataset.read(tmp_path / name)


def test_an_hdf5_link_to_another_file_is_not_followed(tmp_path):
    write_hdf5(tmp_path / "other.h5")
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["action"], file["x"] = [0, 1, 0, 1], h5py.ExternalLink(tmp_path / "other.h5", "level")
    with pytest.raises(InputError, match="'x' is a link"):
        Dataset.read(tmp_path / "log.h5")


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 1 << 20)
    text, zeros = b"x,action\n" + b"0,0\n" * 1_000_000, np.zeros(1_000_000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", text)
    np.savez_compressed(tmp_path / "a.npz", x=zeros, action=zeros)
    pd.DataFrame({"x": zeros, "action": zeros}).to_parquet(tmp_path / "a.parquet")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("observations", (10**12, 10), "f4", chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="unpacks to more than"):
            Dataset.read(path)


def test_distinct_timestamps_keep_their_order_across_blocks(tmp_path):
    order = np.random.default_rng(0).permutation(45_000)
    times = (np.datetime64("2024-01-01") + order * np.timedelta64(7, "s")).astype(str)
    pd.DataFrame({"time": times, "x": order / 2, "action": 0}).to_csv(tmp_path / "a", index=False)
    data = Dataset.read(tmp_path / "a")
    assert_array_equal(data.observations.ravel(), np.arange(45_000) / 2)
    assert_array_equal(data.times, np.sort(times))
