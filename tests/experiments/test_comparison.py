import pytest

from abc_control.experiments.comparison import LOG, flattened, report_deep
from abc_control.experiments.study import Study
from abc_control.experiments.trial import OURS


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0, 50, 90, 99, 101, 100], True),
        ([0, 20, 40, 60, 80, 100], False),  # still climbing
        ([-50, -51, -50, -49, -50, -50], False),  # not yet started
        ([100, 100], False),  # too short to tell
    ],
)
def test_a_curve_has_flattened_once_it_has_learned_and_stopped_climbing(scores, expected):
    assert flattened(scores, log=0, ours=100) is expected


def test_d3rlpy_is_set_beside_our_result_on_the_log_that_it_trained_on(tmp_path):
    curve = [
        {"updates": 1000 * n, "seconds": 10.0 * n, "return": score}
        for n, score in enumerate([10, 60, 95, 80, 81, 79], 1)
    ]
    results = {
        "methods": {OURS: [{"return": 90}, {"return": 30}], LOG: [{"return": 0}, {"return": 5}]},
        "fits": [{"seconds": 12.0}, {"seconds": 99.0}],
        "d3rlpy": {"IQL": curve},
    }
    study = Study("any", tmp_path, quick=True)
    report_deep(study, {"Task": results})
    study.finish({})
    last = (tmp_path / "results.md").read_text(encoding="utf-8").splitlines()[-1]
    assert last == "| Task | IQL | 90 | 79 | 95 | 6,000 | 60 (5.0× ours) | yes |"
