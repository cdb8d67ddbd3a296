"""What the report says, read from its HTML. test_browser.py covers how it behaves."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import ladder
import numpy as np
import pandas as pd
import pytest
import wards
from browsing import words

from abc_control import Controller, Dataset, InputError
from abc_control.explain.chain import chain_of
from abc_control.report.similarity import contrasts, likeness
from abc_control.report.thresholds import thresholds
from toy_logs import TABLE, drift, drift_arrays, histories, table_controller


@pytest.fixture(scope="module")
def pushes():
    return Controller.fit(drift(n_episodes=30), TABLE)


def test_each_case_shows_its_weight_its_rows_and_what_the_log_says_followed():
    controller = Controller.fit(wards.controller()._model.search.data, replace(TABLE, history=2))
    frame = wards.frame()
    decision = controller.decide(frame.query("stay == 2"), step=6)
    page = decision.to_html()
    cards = words(page, "cases").split(" Source row")
    assert len(cards) == len(decision.cases) + 1
    for number, case in enumerate(decision.cases, start=1):
        stay, step = map(int, re.search(rf"Case {number}: stay (\d+), step (\d+)", page).groups())
        assert (stay, step) in [(row.episode, row.step) for row in case.rows]
        rest, card = frame.query(f"stay == {stay} and hour >= {step}"), cards[number - 1]
        later = f"{rest.spo2.iloc[1]}" if len(rest) > 1 else "-"
        readings = f"{decision.observation['spo2']:g} {rest.spo2.iloc[0]} {later}"
        assert re.search(f"spo2 (present [^◄]*◄ )?{readings}", card)
        assert f"observed oxygen = {rest.oxygen.iloc[0]} ; reward {rest.reward.iloc[0]:g}," in card
        assert f"{round(rest.reward.sum(), 6) + 0:.4g} summed to the end" in card
        assert f"estimated value ≈ {case.value:.3g}" in card
        assert case.weight < 0.01 or case.weight > 0.99 or f"weight {case.weight:.0%}" in card
    residuals = controller._model.calibration.residuals
    assert f"of {len(residuals)} ordinary logged steps" in words(page)
    assert wards.decision().to_html() == wards.decision().to_html()


def test_a_pooled_case_shows_its_size_its_range_its_outcome_and_its_nearest_rows():
    frame, decision = wards.frame().set_index(["stay", "hour"]), wards.decision()
    cards = re.split(r"Case \d+: ", words(decision.to_html(), "cases"))[1:]
    for case, card in zip(decision.cases, cards, strict=True):
        rows = frame.loc[[(row.episode, row.step) for row in case.rows]]
        n_stays = rows.index.get_level_values("stay").nunique()
        assert card.startswith(f"{len(rows)} rows from {n_stays} episodes")
        to_end = frame.reward[::-1].groupby("stay").cumsum()
        assert f"summed to the end averaged {to_end[rows.index].mean():.3g}" in card
        spo2 = rows.spo2
        assert f" {frame.spo2[2, 6]} {spo2.median():g} ({spo2.min()} to {spo2.max()})" in card
        assert f"they return {case.estimated:.3g}, against {case.expected:.3g} whatever" in card
        assert all(f"stay {row.episode}, step {row.step} " in card for row in case.nearest)


def test_a_feature_makes_a_row_similar_by_matching_better_than_chance():
    rng = np.random.default_rng(0)
    states = np.vstack([[[0.1, 3, 0.1], [3, 0.1, 3]], rng.normal(size=(40, 3))])
    data = Dataset.from_arrays(states, ["a"] * 42, [0.0] * 42, terminals=[1] * 42)
    controller = Controller.fit(data, TABLE)
    rows = [controller.decide(state).cases[0].rows[0] for state in states[:2] + 1e-5]
    shares = likeness(controller.decide([0, 0, 0]), np.zeros(1), rows)
    # The identity encoder adds up the features' squared gaps, each in standard deviations.
    parts = np.maximum((states**2).mean(axis=0) - states[:2] ** 2, 0) / states.var(axis=0)
    np.testing.assert_allclose(shares[:, :3], parts / parts.sum(axis=1, keepdims=True), atol=1e-9)
    assert shares[1].tolist() == [0, 1, 0, 0]


def test_the_blend_is_the_weighted_mean_of_the_cited_rows():
    frame, decision = wards.frame().set_index(["stay", "hour"]), wards.decision()
    cited = [frame.loc[[(row.episode, row.step) for row in case.rows]] for case in decision.cases]
    weights = np.array([case.weight for case in decision.cases])
    found = {part.name: part for part in contrasts(decision, decision.cases)}
    spo2 = weights @ [rows.spo2.mean() for rows in cited]
    assert found["spo2"].blend == pytest.approx(spo2)
    assert found["spo2"].gap == pytest.approx((frame.spo2[2, 6] - spo2) / frame.spo2.std(ddof=0))
    unlike = weights @ [(rows.copd != frame.copd[2, 6]).mean() for rows in cited]
    assert found["copd"].gap == pytest.approx(unlike)


def test_every_stop_of_the_slider_is_the_controllers_own_decision(pushes):
    n_choices = []
    for controller, history in ((pushes, histories(1)[0]), (ladder.controller(), ([0.1],))):
        decision = controller.decide(*history)
        slider = thresholds(decision)
        assert slider.choices[slider.start] == 0
        for stop, (label, choice) in enumerate(zip(slider.labels, slider.choices, strict=True)):
            assert len(label) <= 7
            again = controller.decide(*history, epsilon=float(label))
            assert again.action == decision.candidates[choice].action
            passing = {c.action for c in again.candidates if c.supported}
            pairs = zip(decision.candidates, slider.entries, strict=True)
            assert passing == {c.action for c, entry in pairs if entry <= stop}
        n_choices.append(len(set(slider.choices)))
    assert n_choices[-1] == 3


def test_the_chain_crosses_to_the_episode_whose_reward_makes_the_value():
    # Episodes 0 and 1 reach state 1 and waste it. Episode 2 shows what state 1 is worth.
    episodes = [[(0, "a", 1), (1, "a", 0)]] * 2 + [[(1, "b", 2), (2, "b", 8)], [(2, "b", 8)]]
    chain = chain_of(table_controller(episodes).decide([0]))
    path = [(link.row.episode, link.row.step, link.continues) for link in chain.links]
    assert path[1:] == [(2, 0, False), (2, 1, True)]
    # Half of each future is the logged one. At state 2, episode 2 gets that half and half the rest.
    shares = [0.5, 0.99 / 2, 0.99**2 / 2 * 0.75]
    assert [link.share for link in chain.links] == pytest.approx(shares)
    assert [link.earned for link in chain.links] == pytest.approx([1, 0.99, 0.99**2 * 4])
    assert (chain.beyond, chain.penalties) == (0, 0)
    assert chain.episodes[0][0] == 2


@pytest.mark.parametrize("kind", ["pooled", "timeouts", "logged", "cut short"])
def test_the_chain_adds_up_to_the_decisions_value(pushes, kind, monkeypatch):
    if kind == "cut short":
        monkeypatch.setattr("abc_control.explain.chain._MOST_ROWS", 3)
    if kind == "logged":
        pushes = Controller.fit(drift(n_episodes=30), replace(TABLE, values="logged"))
    decision = wards.decision(belief="dynamics") if kind == "pooled" else pushes.decide([0.4, 0.5])
    chain = chain_of(decision)
    total = sum(link.earned for link in chain.links) - chain.penalties + chain.beyond
    assert total == pytest.approx(decision.value, rel=1e-5, abs=1e-6)
    assert len(chain.links) > 1


def test_versus_weighs_an_action_that_was_no_candidate_with_its_own_cases(pushes):
    history = histories(1)[0]
    decision = pushes.decide(*history, epsilon=1e9)
    assert decision.versus(decision.candidates[3].action) is decision.candidates[3]
    other = decision.versus(0.123)
    assert other.action == 0.123
    assert other.value == pytest.approx(sum(case.weight * case.value for case in other.cases))
    assert sum(case.weight * case.action for case in other.cases) == pytest.approx(0.123, abs=0.05)
    text = words(decision.to_html(versus=0.123), "versus")
    assert "Why not 0.123?" in text
    assert "not among the candidates" in text
    assert f"episode {other.cases[0].rows[0].episode}, step {other.cases[0].rows[0].step}" in text
    assert not pushes.decide(*history).versus(50).supported


def test_versus_owns_up_when_the_other_action_would_have_won():
    poor = Controller.fit(drift(n_episodes=30), replace(TABLE, n_candidates=1))
    decision = poor.decide([1.0, 0.5], epsilon=1e9)
    better = max(np.linspace(-0.9, 0.9, 19), key=lambda action: decision.versus(action).score)
    assert "It would have won" in words(decision.to_html(versus=better), "versus")


def test_a_higher_score_that_lacks_support_is_named_at_the_top():
    free = ladder.controller().decide([0.1], epsilon=1e9)
    strict = ladder.controller().decide([0.1], epsilon=0.999 * free.residual)
    assert strict.supported
    text = words(strict.to_html(versus=free.action))
    assert re.search(f"{free.action},? (scores higher|might do better), but is unsupported", text)
    assert "it is unsupported, though it scores" in text
    assert "scores higher" not in words(free.to_html())


def test_versus_says_when_an_action_was_forbidden():
    decision = wards.decision(forbidden=["on"])
    assert decision.versus("ON").value == pytest.approx(wards.decision().versus("on").value)
    assert "Why not on? It was forbidden." in words(decision.to_html(versus="on"))


@pytest.mark.parametrize("action", ["much", [1, 2], np.nan])
def test_a_bad_versus_is_named(pushes, action):
    with pytest.raises(InputError, match="is not an action"):
        pushes.decide([0, 0]).versus(action)
    with pytest.raises(InputError, match="Choose from 'off', 'on'"):
        wards.decision().versus(action)


def odd_decision(kind):
    log = drift_arrays(12, discrete="discrete" in kind)
    if "imitation" in kind:
        del log["rewards"]
    if "two" in kind:
        log["actions"] = np.column_stack([log["actions"], log["actions"][::-1]])
    controller = Controller.fit(Dataset.from_arrays(**log), replace(TABLE, history=2))
    options = {"quantile": 0.5} if "quantile" in kind else {}
    options |= {"epsilon": np.inf} if "endless" in kind else {}
    return controller.decide(
        [1e300 if "absurd" in kind else 0.3, None if "gap" in kind else 0.5], **options
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "kind",
    ["discrete imitation", "imitation endless", "two quantile", "two discrete gap", "absurd"],
)
def test_every_kind_of_decision_has_a_page(kind):
    decision = odd_decision(kind)
    text = words(decision.to_html())
    assert ("✓ Supported" in text) == decision.supported
    assert ("Where the value comes from" in text) == ("imitation" not in kind)
    assert all(reason in text for reason in decision.unfamiliar)
    assert not re.search(r"\b(nan|None)\b", text)


def test_a_panel_is_added_as_it_is_under_an_escaped_title():
    panel = SimpleNamespace(title="<Outlook>", to_html=lambda: "<table><tr><td>7</td></tr></table>")
    page = wards.decision().to_html(panels=[panel])
    assert "<h2>&lt;Outlook&gt;</h2>" in page
    assert panel.to_html() in page
    with pytest.raises(InputError, match="needs a title"):
        wards.decision().to_html(panels=["text"])


def test_only_a_report_is_replaced(cli, tmp_path):
    model, log = wards.files(tmp_path)
    command, page = ("explain", model, log, "--episode", 2, "--html"), tmp_path / "page.html"
    assert cli(*command, page)[::2] == (0, f"Wrote {page}\n")
    assert cli(*command, page, "--step", 1)[0] == 0
    assert "stay 2, step 1 (hour 1; ward.csv line" in words(page.read_text())
    content = log.read_bytes()
    status, output, errors = cli(*command, log)
    assert (status, output, log.read_bytes()) == (2, "", content)
    assert "is not a report" in errors


def test_a_review_marks_the_steps_where_the_log_did_otherwise(cli, tmp_path):
    rows = wards.frame().query("stay == 2")
    review = wards.controller().review(wards.frame(), 2)
    advice = [wards.decision(step=step).action for step in range(len(rows))]
    assert [decision.action for decision in review.decisions] == advice
    assert review.disagreements == tuple(
        np.flatnonzero(rows.oxygen != pd.Series(advice, rows.index))
    )
    printed = cli("explain", *wards.files(tmp_path), "--episode", 2, "--all-steps", "--json")[1]
    marks = [json.loads(line)["disagrees"] for line in printed.splitlines()]
    assert tuple(np.flatnonzero(marks)) == review.disagreements != ()


def test_continuous_actions_disagree_past_a_quarter_of_a_standard_deviation(pushes):
    log = drift_arrays(1, seed=5)
    review = pushes.review(Dataset.from_arrays(**log))
    gaps = np.abs([decision.action for decision in review.decisions] - log["actions"])
    assert review.disagreements == tuple(
        np.flatnonzero(gaps > drift(n_episodes=30).actions.std() / 4)
    )
    assert f"at {len(review.disagreements)} of 15 steps" in words(review.to_html())


def test_deciding_loads_no_library_for_training_or_drawing(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "abc_control", "decide"]
    command += [*wards.files(tmp_path), "--record", tmp_path / "record.jsonl"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "episode 60" in run.stdout
    assert not re.search(r"\| +(torch|matplotlib|jinja2)$", run.stderr, re.M)
