import numpy as np
import pytest

from abc_control import Controller, Dataset, InputError
from toy_logs import TABLE, drift_arrays


@pytest.mark.parametrize("rewards", [True, False])
@pytest.mark.parametrize("discrete", [True, False])
def test_every_row_of_the_table_is_what_decide_gives(discrete, rewards, monkeypatch):
    monkeypatch.setattr("abc_control.method.log_batches._OPTIONS_PER_BATCH", 64)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    arrays = drift_arrays(12, discrete=discrete) | ({} if rewards else {"rewards": None})
    arrays["observations"] = arrays["observations"].round(0 if discrete else 6)  # so that rows pool
    log = Dataset.from_arrays(**arrays)
    controller = Controller.fit(log, TABLE)
    table = controller.decide_all(log, every_step=True, quantile=0.5)
    assert len(table) == 180
    for row in table.itertuples():
        start = 15 * row.episode
        history = arrays["observations"][start : start + 15], arrays["actions"][start : start + 14]
        one = controller.decide(*history, step=row.step, quantile=0.5)
        assert (row.action, row.supported) == (one.action, one.supported)
        expected = np.nan if one.value is None else one.value, one.score, one.residual
        assert (row.value, row.score, row.residual) == pytest.approx(expected, nan_ok=True)
        firsts = [(case.rows[0].episode, case.rows[0].step) for case in one.cases]
        assert {cited[:2] for cited in row.cases} <= set(firsts)
        assert sum(cited[2] for cited in row.cases) == pytest.approx(1)
        if rewards:
            assert [cited[2] for cited in row.cases] == pytest.approx([c.weight for c in one.cases])
    last = controller.decide_all(log, quantile=0.5)
    assert last["action"].tolist() == table.query("step == 14")["action"].tolist()
    with pytest.raises(InputError, match="epsilon is -1"):
        controller.decide_all(log, epsilon=-1)
