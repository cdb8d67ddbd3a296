"""The pages and the terminal say what the log holds, on logs small enough to check by hand."""

import json
import re
from dataclasses import replace

import ladder
import numpy as np
import pandas as pd
import pytest
from browsing import words

from abc_control import Controller, Dataset
from abc_control.explain.chain import chain_of
from abc_control.explain.contrast import why_runner_up_lost
from abc_control.explain.outcomes import Outcomes, count_cases
from abc_control.explain.support import describe_residual
from abc_control.explain.terminal import explain
from abc_control.report.cards import worth_plotting
from toy_logs import TABLE, drift, table_controller


def stays():
    """Four stays that spend two steps at x = 0. Two survive, one dies, and one is cut off."""
    frame = pd.DataFrame({"episode": np.repeat(list("ABCD"), 3), "x": [0, 0, 5] * 4})
    last = frame.x == 5
    return frame.assign(
        action="wait",
        survived=1 * (last & frame.episode.isin(["A", "B"])),
        done=1 * (last & (frame.episode != "D")),
    )


def fitted(frame, config=TABLE, **roles):
    return Controller.fit(Dataset.read(frame, **roles), config)


def now(**features):
    return pd.DataFrame({"episode": "Z", **features, "action": None})


def terminal(decision):
    return " ".join(explain(decision, full=True).split())


def test_a_pooled_case_counts_how_its_episodes_ended_and_each_once():
    review = fitted(stays(), reward="survived").review(now(x=[0.0]))
    decision = review.decisions[0]
    ends = "2 ended with survived = 1; 1 ended with survived = 0; 1 cut off with no outcome"
    page = decision.to_html()
    for text in (words(page), words(review.to_html()), terminal(decision)):
        assert "1 case from 4 episodes" in text
        assert ends in text
        assert not re.search("survived 0|summed to the end|cohort|steps from", text)
    assert "Case 1: 8 rows from 4 episodes" in words(page)
    assert re.search(r"wait not yet ended \d steps? later with survived = 1", words(page, "chain"))
    assert "survived in this case" not in page  # a plot of the zeros before the outcome


def test_a_single_row_shows_its_episodes_outcome_and_not_its_own_zero():
    controller = fitted(stays().assign(x=np.arange(12.0)), reward="survived")
    for x, said, end in (
        (0.0, "ended 2 steps later with survived = 1", "ended survived at its end 1"),
        (7.0, "ended 1 step later with survived = 0", "ended survived at its end 0"),
        (11.0, "was cut off here with no outcome", "cut off survived at its end unknown"),
    ):
        decision = controller.decide(now(x=[x]))
        assert Outcomes(controller._model.search.data).of_row(decision.cases[0].rows[0]) == said
        assert f"then the episode {end}" in terminal(decision)
    assert f"The episode {said}" in words(decision.to_html(), "cases")


@pytest.mark.parametrize(
    ("roles", "ends"),
    [
        ({"ignore": ["survived", "cost"]}, "3 ended in a way that the log does not say; 1 cut off"),
        ({"reward": "cost", "ignore": ["survived"]}, "3 ended with a last cost of 1; 1 cut off"),
        (
            {"reward": {"survived": 10, "cost": -1}},
            "2 ended with survived = 1; 1 ended with survived = 0; 1 cut off with no outcome",
        ),
    ],
)
def test_an_outcome_is_named_only_where_one_is_paid_at_the_end(roles, ends):
    controller = fitted(stays().assign(cost=[0.5, 2, 1] * 4), **roles)
    assert f"How those episodes ended: {ends}." in terminal(controller.decide(now(x=[0.0])))


def test_many_different_outcomes_are_given_as_a_range():
    controller = table_controller([[(0, "a", 0), (1, "a", score)] for score in (1, 2, 3, 4, 10)])
    outcomes = Outcomes(controller._model.search.data)
    assert outcomes.of_cases(controller.decide([0]).cases) == (
        "5 ended with reward from 1 to 10 (mean 4)"
    )


def test_two_cases_from_one_episode_are_one_episode():
    controller = table_controller([[(0, "a", 0), (2, "a", 1)], [(50, "a", 0), (52, "a", 1)]])
    assert count_cases(controller.decide([1]).cases) == "2 cases from 1 episode"


def test_a_card_shows_the_largest_difference_among_many_like_features():
    frame = pd.DataFrame({f"like{j}": [0.0, 9, 9, 9] for j in range(12)})
    frame = frame.assign(creatinine=[4.1, 1, 1, 1], episode=[0, 0, 1, 1], action="a", reward=1.0)
    controller = fitted(frame, replace(TABLE, n_neighbors=1))
    text = words(controller.decide([0.0] * 12 + [1.0]).to_html(), "cases")
    # Its standard deviation is 3.1 × √3 / 4, and 3.1 is 2.3 of those.
    assert "differences in the other features creatinine present 2.3 sd lower ◄ 1 4.1" in text


def test_forbidden_actions_are_named_at_the_top():
    decision = ladder.controller().decide(now(x0=[0.1]), forbidden=[1, 2])
    assert "Forbidden: 1, 2." in words(decision.to_html(), "recommendation")
    assert "Forbidden 1, 2." in terminal(decision)
    assert "Forbidden" not in terminal(ladder.controller().decide(now(x0=[0.1])))
    controller = Controller.fit(drift(n_episodes=4), TABLE)
    text = terminal(controller.decide(now(x0=[0.0], x1=[0.5]), forbidden=lambda a: a > 0))
    assert re.search(r"Forbidden:? \d+ actions that came up \(0\.\d+ to 0\.\d+\)", text)


def test_a_review_without_some_episodes_says_so_and_where_it_matters(cli, tmp_path):
    model, log, page = (tmp_path / name for name in ("m.abc", "now.csv", "page.html"))
    episodes = [[(0, "a", 1)], [(0, "b", 5)], [(0, "b", -1)], [(9, "a", 1)], [(9, "c", 0)]]
    table_controller(episodes).save(model)  # b averages 2 at 0, but -1 without episode 1
    log.write_text("x0,action\n9,a\n0,a\n")
    command = "explain", model, log, "--all-steps", "--without", 1, "--forbid", "c"
    printed = cli(*command, "--html", page)[1]
    for text in (" ".join(printed.split()), words(page.read_text())):
        assert "Without episode 1, the recommendation changes at 1 of 2 steps: 1." in text
        assert "Forbidden: c." in text
    last = json.loads(cli(*command, "--json")[1].splitlines()[-1])
    assert (last["without"], last["before"]["action"], last["action"]) == ([1], "b", "a")


def test_the_chain_owns_up_to_the_episode_that_is_not_cited():
    # A's case at 0 is B's. B goes on to 1, where half its future is the best action: A's own.
    frame = pd.DataFrame({"episode": list("AABB"), "x": [0, 1, 0, 1], "action": list("abaa")})
    frame = frame.assign(reward=[1, 8, 1, 0], done=[0, 1, 0, 1])
    decision = fitted(frame).decide(frame[:2], step=0)
    assert chain_of(decision).own == pytest.approx(0.99 / 2)
    text = words(decision.to_html())
    assert "the cases' values can draw on them" in text
    assert "leads back to this very episode" in text
    assert "episode A, step 1 (this episode)" in text
    logged = fitted(frame, replace(TABLE, values="logged")).decide(frame[:2], step=0)
    assert chain_of(logged).own == 0
    assert "can draw on them" not in terminal(logged)


@pytest.mark.parametrize("factor", [1 - 1e-4, 1 - 1e-12, 1, 1 + 1e-12, 1 + 1e-4])
def test_printed_residuals_and_epsilons_compare_as_the_real_ones_do(factor):
    controller = ladder.controller()
    residuals = sorted(candidate.residual for candidate in controller.decide([0.1]).candidates)
    text = describe_residual(controller.decide([0.1], epsilon=factor * residuals[0]))
    residual, side, epsilon = re.search(r"is (\S+), (\w+) epsilon ([\d.]*\d)", text).groups()
    assert (side == "within") == (float(residual) <= float(epsilon)) == (factor >= 1)
    assert controller.decide([0.1], epsilon=float(epsilon)).supported == (factor >= 1)
    assert controller.decide([0.1], epsilon=float(residual)).supported


def test_a_loser_is_not_said_to_be_above_its_own_residual():
    residual = ladder.controller().decide([0.1]).versus(1).residual
    decision = ladder.controller().decide([0.1], epsilon=residual * (1 - 1e-6), forbidden=[2])
    found = re.search(r"is (\S+), above epsilon (\S+)\.", why_runner_up_lost(decision))
    assert float(found[1]) > residual > float(found[2])


def test_what_cancels_is_printed_as_zero_but_small_units_are_kept():
    def said(unit):
        rewards = [unit * reward for reward in (0.1, 0.2, -0.3)]
        episodes = [[(x, "a", reward) for x, reward in enumerate(rewards)]] * 2 + [[(9, "a", unit)]]
        config = replace(TABLE, discount=1, values="logged")
        return table_controller(episodes, config).decide(now(x0=[0.0]))

    assert 0 < abs(said(1).value) < 1e-15
    for text in (re.sub("<[^>]*>|<code>.*</code>", " ", said(1).to_html()), terminal(said(1))):
        assert not re.search(r"\de[-−]1\d", text)
    assert "reward 1e-21 1e-21 reward, summed to the end 0 0 " in terminal(said(1e-20))


def test_sparse_readings_are_drawn_and_their_gaps_explained():
    steps = np.tile(np.arange(125), 2)
    frame = pd.DataFrame({"episode": np.repeat([0, 1], 125), "pulse": steps % 7, "action": "a"})
    frame["lactate"] = np.where(steps % 40 == 1, 2 + steps / 10, np.nan)
    review = fitted(frame).review(frame, 0)
    assert "lactate" in [s.name for s in worth_plotting(review.decisions[0], np.ones(3))]
    page = review.to_html()
    plot = re.search(r"<figcaption>lactate</figcaption>.*?</svg>", page, re.S)[0]
    assert len(re.findall(r"<use [^>]*fill: #1b1b1b", plot)) == 4  # at steps 1, 41, 81 and 121
    assert "lactate missing (was 6.1, 30 steps ago)" in words(page)
    for text in (words(page), terminal(review.decisions[71])):
        assert "carries no earlier reading forward" in text
    assert "missing" not in terminal(ladder.controller().decide(now(x0=[0.1])))


@pytest.mark.filterwarnings("ignore:.*never seen in training")
def test_an_action_that_training_never_saw_is_called_new():
    controller = fitted(stays(), replace(TABLE, history=2), reward="survived")
    review = controller.review(now(x=[0.0, 0.0, 0.0]).assign(action=["run", "wait", None]))
    assert "0 (new action) wait ≠ disagrees" in words(review.to_html())
    for text in (words(review.decisions[0].to_html()), terminal(review.decisions[0])):
        assert "that the model has never seen" in text
    assert "action 1 step before (new action)" in terminal(review.decisions[1])
    assert "the log has" not in terminal(review.decisions[2])
