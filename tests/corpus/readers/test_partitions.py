import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset, InputError
from abc_control.corpus.dataset import read_like
from abc_control.corpus.readers.formats.partitions import parquet_folder
from abc_control.experiments.ward import generate_log

NAMES = {"episode": "stay", "time": "hour", "action": "oxygen", "reward": "reward"}


@pytest.fixture(scope="module")
def frame():
    return generate_log(14)


def in_slices(frame, folder):
    """As Dask and Spark write: numbered files that cut episodes anywhere, and a marker."""
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 12)):
        frame.iloc[rows].to_parquet(folder / f"part.{number}.parquet", index=False)
    frame.iloc[:0].to_parquet(folder / "part.12.parquet", index=False)
    (folder / "_SUCCESS").touch()
    (folder / ".part.0.parquet.crc").write_text("x")


def by(*columns):
    return lambda frame, folder: frame.to_parquet(folder, partition_cols=list(columns), index=False)


@pytest.mark.parametrize("write", [in_slices, by("stay"), by("hour"), by("oxygen", "stay")])
def test_a_folder_reads_as_the_table_does_whole_and_in_parts(write, frame, tmp_path):
    write(frame, tmp_path)
    expected = Dataset.read(frame, **NAMES)
    whole = Dataset.read(tmp_path, **NAMES)
    assert (whole.schema, whole.episode_ids) == (expected.schema, expected.episode_ids)
    for name in ("observations", "actions", "rewards", "terminal"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(expected, name))

    folder = parquet_folder(tmp_path)
    parts = folder.split("stay", [folder.ids("stay", file) for file in folder.files])
    episodes = [
        (name, rows)
        for log in (read_like(part, expected.schema) for part in parts)
        for name, rows in zip(
            log.episode_ids, np.split(log.observations, log.starts[1:-1]), strict=True
        )
    ]
    episodes.sort(key=lambda episode: episode[0])
    assert tuple(name for name, _ in episodes) == expected.episode_ids
    np.testing.assert_array_equal(np.vstack([rows for _, rows in episodes]), expected.observations)


def test_without_times_the_files_count_up_by_number(frame, tmp_path):
    in_slices(frame.drop(columns=["stay", "hour"]), tmp_path)
    data = Dataset.read(tmp_path, action="oxygen", reward="reward")
    np.testing.assert_array_equal(data.rewards, frame["reward"])


def test_a_folders_names_keep_their_spelling(tmp_path):
    rows = {"stay": ["007", "007", "a/b c", "a/b c"], "x": [1.0, 2, 3, 4], "action": [0, 1, 1, 0]}
    by("stay")(pd.DataFrame(rows), tmp_path)
    assert Dataset.read(tmp_path, episode="stay").episode_ids == ("007", "a/b c")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda frame, path: path.write_text("stay,hour"), "part.3.parquet is not Parquet"),
        (lambda frame, path: path.write_bytes(path.read_bytes()[:200]), "part.3.parquet cannot be"),
        (lambda frame, path: frame.drop(columns="done").to_parquet(path), "only one of .* 'done'"),
        (lambda frame, path: frame.assign(hour="x").to_parquet(path), "differ in a type"),
    ],
)
def test_an_odd_file_is_named(write, message, frame, tmp_path):
    in_slices(frame, tmp_path)
    write(frame, tmp_path / "part.3.parquet")
    with pytest.raises(InputError, match=message):
        Dataset.read(tmp_path, **NAMES)
