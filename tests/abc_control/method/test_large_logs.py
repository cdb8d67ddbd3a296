"""A log with more rows than ``max_cases``, at a small scale."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from abc_control import Config, Controller, Dataset, InputError
from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.storage import archive, model_file
from toy_logs import QUICK, TABLE, drift, drift_arrays, histories

CONFIGS = {
    "dynamics": replace(QUICK, encoder="identity", max_cases=2000),
    "response": replace(QUICK, belief="response", max_cases=2000),
}


@cache
def fitted(belief, discrete=False):
    return Controller.fit(drift(n_episodes=600, discrete=discrete), CONFIGS[belief])


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("belief", CONFIGS)
def test_every_row_is_in_one_case_which_lies_at_its_rows_mean(belief, discrete):
    controller = fitted(belief, discrete)
    model = controller._model
    data, cases, encoder = model.search.data, model.search.cases, model.search.encoder
    assert sorted(cases.members) == list(range(9000))
    assert len(cases) <= 2000
    windows = encoder.windows(data.observations, data.actions, data.steps).at(np.arange(9000))
    folds = () if model.folds is None else (model.folds,)
    beliefs = encoder.beliefs_with(windows, np.arange(9000), data.actions, *folds)
    for case in range(0, len(cases), 7):
        rows = cases.members[cases.bounds[case] : cases.bounds[case + 1]]
        np.testing.assert_allclose(cases.beliefs[case], beliefs[rows].mean(axis=0), atol=1e-9)
        assert not discrete or set(data.actions[rows, 0]) == {cases.groups[case]}
        if cases.radii is not None:
            assert cases.radii[case] == pytest.approx(beliefs[rows].var(0).sum() ** 0.5, abs=1e-6)
    assert controller.decide([1.5, 0.5]).action < 0 < controller.decide([-1.5, 0.5]).action
    assert "<html" in controller.decide([1.5, 0.5]).to_html()


def test_values_are_those_of_the_whole_log_where_the_sample_has_every_state():
    rng = np.random.default_rng(0)
    moves = rng.integers(0, 2, (1000, 6))
    states = (np.cumsum(moves, axis=1) - moves) % 3 + 10 * np.arange(6)
    rewards, ends = 1.0 * (states % 10 == moves), np.arange(6000) % 6 == 5
    data = Dataset.from_arrays(states.ravel(), moves.ravel(), rewards.ravel(), terminals=ends)
    config = replace(TABLE, trace_decay=0)
    whole, large = (Controller.fit(data, replace(config, max_cases=n)) for n in (6000, 2000))
    assert large.n_cases == whole.n_cases
    np.testing.assert_allclose(large._model.values, whole._model.values, atol=1e-5)


@pytest.mark.parametrize("length", [15, 9000])
def test_what_only_a_few_rows_have_is_still_cited(length):
    log = drift_arrays(9000 // length, discrete=True, length=length)
    log["actions"][7777], log["observations"][333, 1], log["observations"][4444, 1] = 5, np.nan, 99
    controller = Controller.fit(Dataset.from_arrays(**log), CONFIGS["dynamics"])
    (case,) = controller.decide([0.0, 0.5]).versus(5).cases
    assert [(row.episode, row.step) for row in case.rows] == [divmod(7777, length)]
    assert controller.decide([0.0, np.nan]).unfamiliar == ()
    odd = controller.decide(log["observations"][4444] + 0.001).versus(log["actions"][4444])
    assert [(row.episode, row.step) for row in odd.cases[0].rows] == [divmod(4444, length)]


def test_imitation_counts_every_rows_vote():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(0, 3, 8000), rng.random(8000) < 0.3
    data = Dataset.from_arrays(states, actions, terminals=np.ones(8000, bool))
    decision = Controller.fit(data, replace(TABLE, max_cases=1000)).decide([1])
    assert decision.probabilities[True] == pytest.approx(actions[states == 1].mean())


@pytest.mark.parametrize("belief", CONFIGS)
def test_edits_stay_within_the_limit_and_take_effect(belief):
    controller = fitted(belief)
    edited = controller.without(range(50)).reweighted({60: 3}).extended(drift(seed=1))
    data, cases = edited._model.search.data, edited._model.search.cases
    assert (len(cases.members), len(cases) <= 2000) == (9000 - 750 + 900, True)
    sixtieth = data.episodes[cases.members] == data.find_episode(60)
    np.testing.assert_array_equal(cases.counts, np.where(sixtieth, 3, 1))
    assert edited.decide([1.5, 0.5]).action < 0
    assert controller.revalued("abs(x0)").decide([1.0, 0.5]).action > 0


def test_a_log_that_an_edit_makes_small_has_a_case_for_each_row():
    assert fitted("dynamics").without(range(500)).n_cases == 1500


def test_the_encoder_never_trains_on_a_row_that_an_evaluation_may_use(monkeypatch):
    seen = []
    config = Config(encoder=lambda w: w[:, -1], history=1, max_cases=2000)

    def spying(data, *rest):
        seen.extend(data.observations[:, 1])
        return fit_encoder(data, *rest)

    monkeypatch.setattr("abc_control.beliefs.dynamics.model.fit_encoder", spying)
    model = Controller.fit(data := drift(n_episodes=600), config)._model
    assert (len(seen), model.held_out.sum()) == (1005, 1350)
    assert not np.isin(data.observations[model.held_out, 1], seen).any()


@pytest.fixture
def mapped(monkeypatch, tmp_path):
    monkeypatch.setattr(archive, "_LEAST_MAPPED", 0)
    monkeypatch.setattr(model_file, "_LEAST_SUMMED", 0)
    fitted("dynamics").save(tmp_path / "large.abc")
    return tmp_path / "large.abc"


def answers(controller):
    return [controller.decide(*history).to_dict() for history in histories(5)]


def test_a_mapped_model_copies_no_rows_and_decides_the_same_anywhere(mapped):
    model = Controller.load(mapped)._model
    whole = np.frombuffer(model.check_file, np.uint8)
    rows = model.search.data.observations, model.search.cases.members, model.value_sums
    assert all(np.shares_memory(array, whole) for array in rows)
    on_a_worker = Controller(pickle.loads(pickle.dumps(model)))
    assert answers(Controller(model)) == answers(on_a_worker) == answers(fitted("dynamics"))


def test_a_mapped_model_that_was_altered_is_refused(mapped):
    content = bytearray(mapped.read_bytes())
    content[len(content) // 2] ^= 1
    mapped.write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        Controller.load(mapped)


@pytest.mark.skipif(os.name == "nt", reason="Windows locks a mapped file")
def test_a_mapped_model_outlasts_a_save_onto_its_file_but_refuses_a_copy_into_it(mapped):
    first = Controller.load(mapped)
    first.without([0]).save(mapped)
    assert answers(first) == answers(fitted("dynamics"))
    second = Controller.load(mapped)
    policy, edited = second.policy(), second.without([1])
    expected, apart = answers(edited), Controller.load(mapped, mapped=False)
    mapped.write_bytes(b"another")
    for use in (lambda: second.decide([0.0, 0.5]), lambda: policy([0.0, 0.5])):
        with pytest.raises(InputError, match="was overwritten"):
            use()
    assert answers(edited) == answers(apart.without([1])) == expected


def test_nothing_that_a_mapped_model_gave_out_reads_its_file_once_that_is_cut_short(tmp_path):
    """In a process of its own, which such a read would kill."""
    Controller.fit(drift(), TABLE).save(tmp_path / "m.abc")
    code = """if True:
        from contextlib import suppress
        from abc_control import Controller, InputError
        from abc_control.storage import archive

        archive._LEAST_MAPPED = 0
        model = Controller.load("m.abc")
        seen = model._model.search.data.observations[:1] + 0.01
        fresh, used = model.decide(seen), model.decide(seen)
        things = [fresh, used, used.candidates[-1], used.cases[0], used.cases[0].rows[0]]
        things += [model.with_fallback("hold-last"), model.revalued(model._model.values)]
        open("m.abc", "w").close()
        for thing in things:
            for name in (name for name in dir(thing) if name[0] != "_"):
                with suppress(InputError, TypeError):
                    found = getattr(thing, name)
                    repr(found() if callable(found) else found)
        with suppress(InputError):
            used.versus(0.1), used.record("r.jsonl")
        try:
            fresh.to_dict()
        except InputError as error:
            print(error)
    """
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "was overwritten" in done.stdout) == (0, True), done.stderr
