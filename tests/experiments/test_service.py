import json

import pytest


@pytest.mark.study
def test_a_real_service_under_load_errs_never_and_loses_nothing_to_a_kill(cli, tmp_path):
    status, _, errors = cli("bench", "service", "--quick", "--out", tmp_path)
    assert status == 0, errors
    found = json.loads((tmp_path / "results.json").read_text())
    assert found["Answered before SIGKILL"] > 0
    faults = "Errors", "Of those, not in the record", "Recorded, but replayed otherwise"
    assert [found[name] for name in faults] == [0, 0, 0]
