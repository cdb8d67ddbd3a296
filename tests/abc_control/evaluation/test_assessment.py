"""A committee's questions, in a clinic whose answers can be worked out by hand."""

import json
from dataclasses import astuple, replace
from itertools import combinations

import browsing
import numpy as np
import pandas as pd
import pytest
import wards

from abc_control import Controller, Dataset, InputError
from abc_control.evaluation.assessment.disclosure import exposes
from toy_logs import TABLE, drift

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
N_VISITS, STAKES = 3, {"east": 0.5, "west": 1.5}
CONFIG = replace(TABLE, discount=0.9)
VISITS = 1 + 0.9 + 0.81


def clinic(n, seed, first_id=10_000, noise=0.3):
    """Signs are drawn afresh at each visit. The drug helps by the site's stakes if fever and
    pulse are both up, and otherwise harms by as much. Staff give it at 30%, but never if frail."""
    rng, size = np.random.default_rng(seed), n * N_VISITS
    frame = pd.DataFrame({"patient": first_id + np.arange(size) // N_VISITS})
    frame[["fever", "pulse"]] = rng.integers(2, size=(size, 2))
    frame["frail"] = np.where(rng.random(size) < 0.2, "yes", "no")
    frame["site"] = np.repeat(rng.choice(list(STAKES), n), N_VISITS)
    frame["age"] = np.repeat(rng.integers(20, 80, n), N_VISITS)
    given = (rng.random(size) < 0.3) & (frame.frail == "no").to_numpy()
    benefit = frame.site.map(STAKES) * np.where(frame.fever & frame.pulse, 1, -1)
    frame["drug"] = np.where(given, "give", "hold")
    frame["relief"] = given * benefit + rng.normal(0, noise, size)
    frame["nausea"] = (rng.random(size) < 0.1 + 0.5 * given) * 1
    frame["bled"] = np.repeat(rng.random(n) < 0.1 + 0.6 * given[::N_VISITS], N_VISITS) * 1
    return frame.assign(done=np.arange(size) % N_VISITS == N_VISITS - 1)


def fit(frame, features=("fever", "pulse", "frail"), reward="relief"):
    roles = {"episode": "patient", "action": "drug", "reward": reward, "terminal": "done"}
    return Controller.fit(Dataset.read(frame, **roles, features=features), CONFIG)


# A visit is 0.2 in need and 0.6 not, besides the frail. The log earns 0.3 × (0.2 − 0.6) a stake.
GAIN = (0.2 + 0.12) * VISITS


@pytest.fixture(scope="module")
def controller():
    return fit(clinic(600, 0, first_id=0))


@pytest.fixture(scope="module")
def log():
    return clinic(1000, 1)


@pytest.fixture(scope="module")
def found(controller, log):
    return controller.assess(log, ["site", "age"], outcomes=["nausea", "bled"], n_refits=2)


def near(estimate, truth, reach):
    return estimate.low < truth < estimate.high and estimate.high - estimate.low < 2 * reach


def test_the_gain_is_that_of_evaluate(controller, log, found):
    expected = controller.evaluate(log)
    assert vars(found.gain) == pytest.approx(vars(expected.gains["dr"]))
    assert (found.verdict, found.more_episodes) == ("better", None)
    assert near(found.gain, GAIN, 0.15)


def test_it_says_what_would_change_and_for_whom(found, log):
    needs = (log.fever & log.pulse & (log.frail == "no")).mean()
    assert found.departures.value == pytest.approx(needs)
    assert found.changes == pytest.approx({"give instead of hold": needs})
    assert found.usage["give"] == pytest.approx(((log.drug == "give").mean(), needs))
    assert sorted(str(found.departs_where[0]).split(" and ")) == ["fever is 1", "pulse is 1"]
    there = log[(log.fever & log.pulse) == 1]
    expected = "give", (there.drug == "give").mean(), (there.frail == "no").mean()
    assert astuple(found.departs_where[0])[-3:] == pytest.approx(expected)
    assert "drug = give more often" in str(found)
    assert " per patient (95% interval" in found.reason


def test_the_rules_are_the_controller_and_lose_nothing(found):
    [giving] = [rule for rule in found.rules if rule.action == "give"]
    assert set(map(str, giving.conditions)) == {"fever is 1", "pulse is 1", "frail is no"}
    assert sum(rule.share for rule in found.rules) == pytest.approx(1)
    assert found.rules_agreement.value == 1
    assert vars(found.rules_gain) == pytest.approx({"value": 0, "low": 0, "high": 0}, abs=1e-9)


def test_subgroups_have_their_own_gains(found, log):
    for group in found.subgroups["site"]:
        assert near(group.gain, STAKES[group.name] * GAIN, 0.2)
        assert group.n_episodes == log[log.site == group.name].patient.nunique()
    assert [group.name for group in found.subgroups["age"]] == [
        "up to 40",
        "over 40 to 60",
        "over 60",
    ]


def test_a_harm_is_summed_over_the_steps_and_an_outcome_counts_once(found):
    nausea, bled = found.outcomes
    assert (nausea.name, bled.name) == ("nausea, summed over the steps", "bled")
    assert near(nausea.gain, N_VISITS * 0.5 * (0.2 - 0.24), 0.15)
    assert near(bled.gain, 0.6 * (0.2 - 0.24), 0.1)
    assert bled.logged == pytest.approx(0.1 + 0.6 * 0.24, abs=0.04)


def test_stated_advantages_are_checked_on_held_out_episodes(found):
    assert len(found.fifths) == 5
    assert np.mean([fifth.gain.value for fifth in found.fifths]) == pytest.approx(1, abs=0.15)
    assert [fifth.logged for fifth in found.fifths] == pytest.approx([1] * 5, abs=0.25)


def test_it_names_the_situation_in_which_an_action_is_never_taken(found, log):
    assert {name: (str(r), r.rate) for name, r in found.rarely_taken.items()} == {
        "give": ("frail is yes", 0)
    }
    assert found.rarely_taken["give"].share == pytest.approx((log.frail == "yes").mean())


def test_a_real_effect_survives_refits_and_a_lucky_one_does_not(found):
    assert (found.stability.departures, found.stability.unanimous) == ((1, 1), 1)
    lucky = fit(clinic(40, 0, first_id=0, noise=30)).assess(clinic(40, 1, noise=30), n_refits=6)
    assert lucky.stability.unanimous < 0.7


def test_the_episodes_that_it_asks_for_are_enough_to_tell(controller):
    unsure = controller.assess(clinic(150, 2, noise=5), n_refits=0)
    assert unsure.verdict == "cannot tell"
    assert f"{unsure.more_episodes:,} more episodes" in unsure.reason
    reach = unsure.gain.high - unsure.gain.value
    larger = controller.evaluate(clinic(150 + unsure.more_episodes, 3, noise=5)).gains["dr"]
    assert larger.high - larger.value < abs(unsure.gain.value) < reach


def test_a_small_log_shows_no_gain_and_no_bounds(controller):
    small = controller.assess(clinic(12, 2), "site", outcomes="bled", n_refits=0)
    assert (small.verdict, small.sensitivity, small.rules_gain) == ("cannot tell", None, None)
    assert not any(one.gain for one in (*small.subgroups["site"], *small.outcomes, *small.placebos))
    assert "[" not in browsing.words(small.to_html())
    assert small.more_episodes > 30
    stored = small.to_dict()
    assert (stored["gain"], stored["evaluation"]["gains"], stored["evaluation"]["values"]) == (
        None,
        {},
        {},
    )
    few = controller.assess(clinic(4, 2), "site", outcomes="bled", n_refits=0)
    assert (few.evaluation.logged_value, few.usage, few.outcomes[0].logged) == (None, {}, None)
    assert "Share it as the log" in browsing.words(few.to_html())


def test_nothing_singles_out_a_patient(controller):
    log = clinic(100, 2, first_id=7_654_000)
    log.loc[log.patient < 7_654_003, "site"] = "Smallville"
    found = controller.assess(log, "site", n_refits=0)
    whole, rest = found.subgroups["site"]
    assert (whole.n_episodes + rest.n_episodes, rest.name.endswith(" or (others)")) == (100, True)
    for text in (found.to_html(), json.dumps(found.to_dict()), str(found)):
        assert "Smallville" not in text
        assert "76540" not in browsing.words(text).replace(",", "")


@pytest.mark.parametrize("seed", range(6))
def test_no_sum_of_the_published_means_gives_those_of_under_five_patients(controller, seed):
    """The means are linear in the returns, so moving each patient's shows who is behind which."""
    rng, n = np.random.default_rng(seed), 16
    first = rng.random(n) < rng.choice([0.5, 0.9])
    nearly_the_same = first ^ (rng.random(n) < 0.12)
    columns = {"a": first, "b": nearly_the_same, "c": rng.integers(3, size=n)}
    log = clinic(n, seed)
    for name, cells in columns.items():
        log[name] = np.repeat(cells, N_VISITS)

    # Patient j earns 2 ** j, so the bits of a group's total say who is in it.
    paid = 2.0 ** np.arange(n)
    log["relief"] = np.repeat(paid, N_VISITS) * (np.arange(len(log)) % N_VISITS == 0)
    log["again"] = np.repeat(np.where(rng.random(n) < 0.9, paid, np.nan), N_VISITS)
    found = controller.assess(log, list(columns), outcomes="again", n_refits=0).to_dict()

    published = list(found["outcomes"])
    for subgroups in found["subgroups"].values():
        published += subgroups
    assert not any(0 < one["n_episodes"] < 5 for one in published)

    # If taking four patients out lowered the rank, some sum of the groups would hold only those.
    totals = [round(one["logged"] * one["n_episodes"]) for one in published if one["logged"]]
    everyone = 2**n - 1
    groups = np.array([everyone, *totals])[:, None] >> np.arange(n) & 1
    rests = np.array([np.delete(groups, few, axis=1) for few in combinations(range(n), 4)])
    assert (np.linalg.matrix_rank(rests) == np.linalg.matrix_rank(groups)).all()


@pytest.mark.parametrize("seed", range(40))
def test_groups_are_withheld_just_if_some_four_owners_carry_a_sum_of_them(seed):
    rng = np.random.default_rng(seed)
    owners = np.sort(rng.integers(12, size=rng.choice([14, 40])))
    groups = np.column_stack([owners >= 0, rng.random((len(owners), 1 + seed % 3)) < 0.45])
    rests = [groups * ~np.isin(owners, few)[:, None] for few in combinations(range(12), 4)]
    lost = np.linalg.matrix_rank(np.array(rests)).min() < np.linalg.matrix_rank(groups)
    assert exposes(groups, owners) == lost


def test_totals_over_blocks_are_not_called_those_of_episodes():
    controller = Controller.fit(drift(n_episodes=3, length=100), TABLE)
    found = controller.assess(drift(n_episodes=6, length=100, seed=1), outcomes="x0", n_refits=0)
    assert found.unit == "block of about 20 steps"
    assert found.outcomes[0].name == "x0, summed over a block of about 20 steps"
    assert "over one block of about 20 steps" in " ".join(str(found).split())


def test_it_measures_what_the_controller_goes_by(found):
    """Another's fever changes half of the advice, given a pulse (0.5) and no frailty (0.8)."""
    expected = {"fever": 0.2, "pulse": 0.2, "frail": 0.25 * 2 * 0.2 * 0.8}
    assert found.reliance == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": "weight"}, "no column 'weight'"),
        ({"by": "relief > 0"}, "known before the first action"),
        ({"by": "drug"}, "known before the first action"),
        ({"by": "patient"}, "single episodes"),
        ({"by": 3}, "a column's name"),
        ({"outcomes": "site"}, "holds labels"),
        ({"outcomes": "ticked"}, "0 if missing"),
        ({"placebos": "fever"}, "no feature"),
        ({"n_refits": -1}, "n_refits"),
    ],
)
def test_a_question_that_would_mislead_is_refused(controller, asked, message):
    log = clinic(20, 2)
    with pytest.raises(InputError, match=message):
        controller.assess(log.assign(ticked=log.nausea.where(log.nausea > 0)), **asked)


def test_an_imitator_is_described_but_not_judged():
    found = fit(clinic(100, 0, first_id=0), reward=None).assess(clinic(60, 1), "site", n_refits=1)
    assert (found.verdict, found.gain, found.placebos) == (None, None, ())
    assert list(map(str, found.rules)) == ["always: hold"]
    assert "It imitates the log" in found.to_html()


def test_one_long_run_with_a_continuous_action_is_refitted_in_stretches():
    controller = Controller.fit(drift(n_episodes=1, length=400), TABLE)
    found = controller.assess(drift(n_episodes=1, length=200, seed=1), n_refits=1)
    assert 0 < found.stability.decisions[0] < 1
    assert all(kind.split()[0] in ("more", "less") for kind in found.changes)


def test_a_protocol_is_valued_against_the_controller(controller, log):
    def protocol(step):
        return "give" if step.fever and step["frail"] == "no" else "hold"

    found = controller.compare(protocol, log, sample=None)
    assert found.disagreement == pytest.approx(
        (log.fever & ~log.pulse & (log.frail == "no")).mean()
    )
    assert {change.actions for change in found.changes} == {("hold", "give")}
    assert sorted(str(found.disagree_where[0]).split(" and ")) == ["fever is 1", "pulse is 0"]
    assert found.verdict == "worse"
    assert near(found.difference, -0.2 * VISITS, 0.12)


def test_a_protocol_sees_the_previous_action_and_is_told_what_else_it_may(controller):
    log, seen = clinic(2, 1), []
    controller.compare(lambda step: seen.append(step["previous drug"]) or "hold", log)
    assert seen[:3] == [None, *log.drug[:2]]
    with pytest.raises(InputError, match=r"asked for 'age'.*'step number'"):
        controller.compare(lambda step: step["age"], log)
    with pytest.raises(InputError, match="no usable action: 'stop'"):
        controller.compare(lambda step: "stop", log)


def test_the_command_compares_models_with_other_features(controller, log, cli, tmp_path):
    fit(clinic(600, 0, first_id=0), ["frail"]).save(blind := tmp_path / "blind.abc")
    controller.save(full := tmp_path / "full.abc")
    log.to_csv(path := tmp_path / "log.csv", index=False)
    result = json.loads(cli("compare", blind, full, path, "--json")[1])
    assert result["difference"]["low"] < 0.2 * VISITS < result["difference"]["high"]
    assert result["verdict"] == "better"


def test_a_log_that_trained_a_model_still_shows_the_disagreements():
    frame = clinic(30, 0, first_id=0)
    first, second = (
        fit(frame),
        Controller.fit(fit(frame)._model.search.data, replace(CONFIG, seed=1)),
    )
    found = first.compare(second, frame)
    assert (found.n_compared, found.difference, found.verdict) == (90, None, "cannot tell")
    assert "cannot tell" in str(found)


def test_the_command_writes_json_and_a_page_and_replaces_no_other_file(cli, tmp_path):
    model, log = wards.files(tmp_path, "dynamics")
    command = "assess", model, log, "--by", "site", "--refits", 0
    status, output, _ = cli(*command, "--json", "--html", page := tmp_path / "page.html")
    assert (status, json.loads(output)["reason"] in browsing.words(page.read_text())) == (0, True)
    before = log.read_bytes()
    assert (cli(*command, "--html", log)[0], log.read_bytes()) == (2, before)


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("icu_demo_4h.csv", ("stay", "time", "vasopressor", "survived", "done")),
        ("oralytics.csv", ("user_id", "user_decision_t", "action", "quality")),
    ],
)
def test_the_small_real_logs_claim_nothing(shared_data, name, roles):
    path = shared_data / "logs" / name
    data = Dataset.read(path, **dict(zip(wards.COLUMNS, roles, strict=False)))
    controller = Controller.fit(data, replace(wards.QUICK, belief="response"))
    found = controller.assess(path, n_refits=0)
    assert (found.verdict, found.sensitivity) == ("cannot tell", None)
    assert found.departures.value == 0 or controller.summary().effect
    assert "every figure here is rough" in found.reason
