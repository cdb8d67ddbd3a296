"""Files and frames as other programs write them."""

import io
import json
import struct
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from abc_control import Dataset, InputError

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
FRAME = pd.DataFrame({"x": [0.0, 1.5, np.nan], "action": ["up", "down", "up"], "reward": [1, 0, 2]})


def check(data):
    np.testing.assert_array_equal(data.observations[:, 0], FRAME["x"])
    assert [data.schema.action.labels[int(code)] for code in data.actions[:, 0]] == [*FRAME.action]
    assert data.rewards.tolist() == [1, 0, 2]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return Dataset.read(tmp_path / "log", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "x action reward\n0 up 1\n1.5 down 0\n. up 2\n",
        "A trial, day 2\n    x  action  reward \n    0      up       1\n  1.5    down       0\n"
        "   NA      up       2\n",
        "x action reward\n0\tup\t1\n1.5\tdown \t0\nnan\tup\t2\n",
        '"x" "action" "reward"\n0 "up" 1\n1,5 "down" 0\nNA "up" 2\n',
        "# x action reward\n0 up 1\n1.5 down 0\n# a note\nnan up 2\n",
    ],
)
def test_spaces_separate_cells(read, text):
    check(read(text))


def test_between_spaces_a_short_row_does_not_show_which_cell_is_empty(read):
    with pytest.raises(InputError, match="line 3: 2 cells between spaces"):
        read("x action reward\n0 1 1\n  1 0\n2 0 2\n")


def test_the_words_of_a_lone_column_stay_together(read):
    assert read("action\ngo left\ngo right\n").schema.action.labels == ("go left", "go right")


def test_status_words_are_refused_with_the_option_that_empties_them(read):
    log = "x,action,reward\n0,up,1\n1.5,down,0\nI/O Timeout,up,2\n"
    with pytest.raises(InputError, match=r"line 4.*--missing"):
        read(log)
    check(read(log, missing=["i/o timeout"]))


@pytest.mark.parametrize("version", [114, 118])
def test_stata_with_value_labels(read, version):
    stream = io.BytesIO()
    FRAME.astype({"action": "category"}).to_stata(stream, write_index=False, version=version)
    check(read(stream.getvalue()))


def transport():
    """FRAME and a column of blanks, in version 5 of SAS's transport format."""

    def header(kind, digits="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{digits}  ".encode()

    def cards(content):
        return content + b" " * (-len(content) % 80)

    def described(name, kind):
        when = "01JAN24:00:00:00"
        return cards(f"SAS     {name:8}{kind:8}{'9.4':40}{when}{when}".encode())

    fields = [(1, 8, "X", 0), (2, 8, "ACTION", 8), (1, 8, "REWARD", 16), (2, 16, "NOTE", 24)]
    names = b"".join(
        struct.pack(">hhhh8s68xl52x", kind, 0, size, at + 1, f"{name:8}".encode(), start)
        for at, (kind, size, name, start) in enumerate(fields)
    )
    ibm = {0: b"", 1: b"\x41\x10", 1.5: b"\x41\x18", 2: b"\x41\x20"}
    rows = (
        struct.pack("8s8s8s16s", ibm.get(x, b"."), action.ljust(8).encode(), ibm[paid], b" " * 16)
        for x, action, paid in FRAME.itertuples(index=False)
    )
    parts = [header("LIBRARY"), described("SAS", "SASLIB")]
    parts += [header("MEMBER", "000000000000000001600000000140"), header("DSCRPTR")]
    parts += [described("LOG", "SASDATA"), header("NAMESTR", f"{4:010}{0:020}"), cards(names)]
    return b"".join([*parts, header("OBS"), cards(b"".join(rows))])


def test_sas_transport_keeps_its_zeros_and_its_last_row(read):
    check(read(transport()))
    with pytest.raises(InputError, match="several SAS data sets"):
        read(transport() + transport()[240:])
    with pytest.raises(InputError, match="cut short"):
        read(transport()[:-50])


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.uint32(), pa.string_view())])
def test_arrows_views_as_polars_makes_them_in_memory_and_in_files(read, kind):
    actions = pa.array(["up", "down", "up"], pa.string_view())
    if pa.types.is_dictionary(kind):
        actions = pa.DictionaryArray.from_arrays(pa.array([0, 1, 0], pa.uint32()), actions[:2])
    table = pa.table({**FRAME, "action": actions})
    check(Dataset.read(table))
    check(Dataset.read(FRAME.assign(action=pd.arrays.ArrowExtensionArray(actions))))
    for writer in (pa.ipc.new_file, pa.ipc.new_stream):
        stream = io.BytesIO()
        with writer(stream, table.schema) as file:
            file.write(table)
        check(read(stream.getvalue()))


def test_views_of_one_long_text_count_towards_the_unpacked_size(read):
    views = pa.py_buffer(struct.pack("<i4sii", 100_000, b"aaaa", 0, 0) * 3000)
    notes = pa.Array.from_buffers(pa.string_view(), 3000, [None, views, pa.py_buffer(b"a" * 10**5)])
    table, stream = pa.table({"action": notes}), io.BytesIO()
    with pa.ipc.new_file(stream, table.schema) as file:
        file.write(table)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(stream.getvalue())


def test_a_parquet_folder_may_hold_notes_but_be_no_iceberg_table(tmp_path):
    (tmp_path / "data").mkdir()
    FRAME.to_parquet(tmp_path / "data" / "part.0.parquet")
    for name in ("metadata.json", "data/metadata.json", "README.md", "schema.yaml"):
        (tmp_path / name).write_text('{"total_episodes": 1}')
    check(Dataset.read(tmp_path))
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "v1.metadata.json").write_text("{}")
    for folder in (tmp_path, tmp_path / "data"):
        with pytest.raises(InputError, match="Iceberg"):
            Dataset.read(folder)


BATCH = {"x": [0, 1.5, None], "actions": ["up", "down", "up"], "rewards": [1, 0, 2]}


def test_rllibs_batches_become_rows_that_name_their_line(read):
    parts = [{key: cells[rows] for key, cells in BATCH.items()} for rows in np.s_[:2, 2:]]
    first = {"type": "SampleBatch", **parts[0], "infos": [{}, {}]}
    second = {"type": "MultiAgentBatch", "count": 1, "policy_batches": {"default": parts[1]}}
    check(data := read(f"{json.dumps(first)}\n{json.dumps(second)}\n"))
    assert data.lines.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "BCJNGGhA"}, r"pickled 'x'.*output_compress_columns=\[\]"),
        ({"rewards": [1, 0]}, "'rewards' lacks a value"),
        ({"agent_index": [0, 1, 0]}, "several agents"),
        ({"type": "MultiAgentBatch", "policy_batches": {"a": BATCH, "b": BATCH}}, "'a', 'b'"),
    ],
)
def test_batches_that_are_not_one_agents_plain_steps_are_refused(read, change, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read(json.dumps({"type": "SampleBatch", **BATCH, **change}))


def test_d3rlpy_2_with_tuple_observations_and_episodes_in_numeric_order(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["num_episodes"] = 11
        for i in range(11):
            file[f"observations_{i}_0"], file[f"observations_{i}_1"] = [[i], [i]], [[0, 1], [2, 3]]
            file[f"actions_{i}"], file[f"rewards_{i}"] = [[0], [1]], [[0.0], [i]]
            file[f"terminated_{i}"] = i == 2
    data = Dataset.read(tmp_path / "log.h5")
    assert data.observations[1::2].tolist() == [[i, 2, 3] for i in range(11)]
    assert (data.rewards[1::2].tolist(), np.flatnonzero(data.terminal)) == ([*range(11)], [2])
    assert data.schema.action.labels == (0, 1)


def zipped(*members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member in members:
            archive.writestr(member, "")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"$FL2@(#) IBM SPSS", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "sas7bdat"),
        (b"HEADER RECORD*******LIBV8   HEADER", "not of version 5"),
        (b"RDX3\nX\n", "R data"),
        (b"MATLAB 5.0 MAT-file, Platform", "MATLAB"),
        (b"Obj\x01\x04", "Avro"),
        (b"\x80\x02}q", "pickle"),
        (b"<?xml version='1.0'?>", "XML"),
        pytest.param(zipped("mimetype", "content.xml"), "OpenDocument", id="ods"),
        pytest.param(zipped("log/data.pkl", "log/version"), "torch", id="torch"),
    ],
)
def test_a_known_format_that_is_not_read_is_named(read, start, kind):
    with pytest.raises(InputError, match=f" is .*{kind}.*Save the log as CSV"):
        read(start)
