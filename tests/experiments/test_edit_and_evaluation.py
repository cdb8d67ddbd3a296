import pytest

from abc_control.experiments.benchmarks import edit, evaluation
from toy_logs import TABLE, drift


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.setattr(edit, "_warm_up", lambda data: None)
    return lambda: edit.measure(lambda: drift(n_episodes=21, length=6), TABLE, tmp_path)


def test_the_edit_benchmark_times_every_edit_and_leaves_no_file(measure, tmp_path):
    found = measure()
    assert (found["rows"], len(found["edits"])) == (120, 6)
    assert min(found["refit"], *found["edits"].values()) > 0
    assert not list(tmp_path.iterdir())


def test_errors_count_a_missing_answer_as_not_covering():
    high, low = {"value": 0.8, "low": 0.6, "high": 1.0}, {"value": 0.4, "low": 0.3, "high": 0.6}
    found = evaluation._errors([(high, 40, False), (low, 20, False), (None, 0, True)], 0.7)
    assert (found["answered"], found["covered"], found["doubted"]) == (2, 1, 1)
    assert (found["covered_without_doubt"], found["effective_size"]) == (1, 20)
    errors = found["mean_error"], found["rms_error"], found["width"]
    assert errors == pytest.approx((-0.1, 0.05**0.5, 0.35))
