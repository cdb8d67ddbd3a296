"""The streaming and congestion environments, and their trace files."""

from collections import deque
from dataclasses import replace
from itertools import product

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

from abc_control import InputError
from abc_control.experiments.networking import congestion, streaming, streaming_schemes
from abc_control.experiments.networking.congestion import CongestionEnv, Link
from abc_control.experiments.networking.streaming import BITRATES, StreamingEnv, Trace
from abc_control.experiments.networking.trace_files import files_in


@pytest.fixture(scope="module")
def real(shared_data):
    folder = shared_data / "streaming"
    return StreamingEnv(folder / "test_traces", folder / "video_sizes")


def steady(rate, delay=0.1, loss=0.0, queue=20):
    return Link("steady", (np.arange(10 * rate) + 0.5) / rate, 10.0, delay, loss, queue)


def sending(link, rate):
    """An environment at the start of ``link``, with an empty queue."""
    env = CongestionEnv([link], CongestionEnv.FEATURES)
    env.reset(seed=0)
    state = np.zeros_like(env.snapshot()[1])
    state[congestion.RATE], state[-1] = rate, 12345
    env.restore((link, state, 0))
    return env


def test_replaying_the_published_levels_gives_the_published_qoe(real, shared_data):
    published = pd.read_csv(shared_data / "streaming" / "published_baselines.csv")
    traces = {trace.name: trace for trace in real.traces}
    assert set(published.trace) == set(traces)
    assert len(traces) == 142
    for row in published.itertuples():
        real.reset(options={"trace": traces[row.trace], "random_start": False})
        steps = [real.step(int(level)) for level in row.levels.split()[1:]]
        qoe = np.mean([reward for _, reward, *_ in steps])
        stalling = sum(info["components"]["stalling"] for *_, info in steps)
        assert abs(qoe - row.mean_qoe_chunks_2_to_48) < 1e-6
        assert abs(stalling - row.stall_s_chunks_2_to_48) < 1e-6
        assert [ended for _, _, ended, *_ in steps] == [False] * 46 + [True]


def test_the_buffer_based_scheme_scores_as_published(real):
    components = real.play(streaming_schemes.buffer_based, real.traces, None, False)[2]
    assert round((components @ real.weights).mean(), 4) == 0.6392


def test_a_chunk_on_a_steady_link_follows_the_rules():
    env = StreamingEnv([Trace("steady", np.array([0.0, 1]), np.array([9.0, 2]))])
    env.reset(seed=0)
    seen, reward, _, _, info = env.step(5)
    stall = env.sizes[5, 1] / (0.95 * 2) + 0.08 - 4
    assert info["components"] == pytest.approx({"quality": 4.3, "change": 3.55, "stalling": stall})
    assert (reward, seen[0]) == pytest.approx((0.75 - 4.3 * stall, 4))


def test_mpc_picks_the_first_level_of_a_best_plan():
    env = StreamingEnv()
    seen = env.play(streaming_schemes.buffer_based, env.traces[:2], np.random.default_rng(0))[0]
    states = seen[:, 3:47:6].reshape(-1, seen.shape[2])
    for state, level in zip(states, streaming_schemes.robust_mpc(env.sizes, states), strict=True):
        buffer, last, left, _, rate = state[:5]
        plans, qoe = np.array(list(product(range(6), repeat=min(int(left), 5)))), 0
        for k, levels in enumerate(plans.T):
            delay, quality = env.sizes[levels, 48 - int(left) + k] / rate, BITRATES[levels]
            qoe += quality - abs(quality - last) - 4.3 * np.maximum(delay - buffer, 0)
            buffer, last = np.maximum(buffer - delay, 0) + 4, quality
        assert qoe[plans[:, 0] == level].max() == pytest.approx(qoe.max())


@pytest.mark.parametrize(("rate", "expected"), [(100, (100, 0.2, 0)), (400, (200, 0.3, 0.5))])
def test_a_steady_link_settles_where_queueing_theory_says(rate, expected):
    env = sending(steady(200), rate)  # a full queue of 20 adds 0.1 s
    *_, (_, reward, _, _, info) = (env.step(0.0) for _ in range(10))
    throughput, latency, loss = info["components"].values()
    assert (throughput, latency, loss) == pytest.approx(expected, abs=0.006)
    assert reward == pytest.approx(0.001 * (10 * throughput - 1000 * latency - 2000 * loss))


def test_random_loss_has_its_rate_and_actions_scale_the_sending_rate():
    env = sending(steady(500, delay=0.5, loss=0.04), 300)
    lost = [env.step(0.0)[4]["components"]["loss"] for _ in range(90)]
    assert np.mean(lost) == pytest.approx(0.04, abs=0.004)
    rates = [env.step(action)[0][congestion.RATE] for action in (4.0, -8.0, 1e9)]
    assert_allclose(rates, [330, 330 / 1.2, 330 / 1.2 * 1.25])


@pytest.mark.parametrize("seed", range(3))
def test_the_link_agrees_with_a_queue_of_single_packets(seed):
    rng = np.random.default_rng(seed)
    link = Link("bursty", np.sort(rng.random(400) ** 2) * 2, 2.0, 0.125, 0.0, 15)
    rate = 4 * int(rng.integers(30, 90)) + 0.01
    events = [(time + 2 * lap, "cross") for time in link.chances for lap in range(6)]
    events += [(number / rate, "send") for number in range(1, int(10 * rate))]
    queue, crossed, dropped, waits = deque(), np.zeros(48), np.zeros(48), [[] for _ in range(48)]
    for time, event in sorted(events):
        if event == "cross" and queue:
            sent = queue.popleft()
            crossed[int(time * 4)] += 1
            waits[int(sent * 4)].append(time - sent)
        elif event == "send" and len(queue) < link.queue:
            queue.append(time)
        elif event == "send":
            dropped[int(time * 4)] += 1
    env = sending(link, rate)
    for k in range(36):
        lost = dropped[k] / (dropped[k] + len(waits[k]))
        expected = 4 * crossed[k], 0.25 + np.mean(waits[k]), lost
        assert_allclose(list(env.step(0.0)[4]["components"].values()), expected)


def test_the_cellular_links_carry_what_their_files_say(shared_data):
    first, *others = files_in(shared_data / "cellular")
    [link] = congestion.read_links(first)
    assert (len(link.chances), len(others)) == (45604, 3)  # the licence is no trace
    link = replace(link, delay=0.5, loss=0.0, queue=10**6)
    env = sending(link, congestion.MAX_RATE)
    delivered = [env.step(0.0)[4]["components"]["throughput"] for _ in range(60)]
    times = np.loadtxt(shared_data / "cellular" / link.name)
    assert sum(delivered[10:]) == np.sum((times >= 10_000) & (times < 60_000))


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on unbounded and unscaled spaces
@pytest.mark.parametrize("module", [streaming, congestion])
def test_an_environment_is_gymnasiums_and_can_be_rewound_and_moved(module):
    env = gymnasium.make(module.ENV_ID).unwrapped
    check_env(env)
    env.reset(seed=1, options={"trace": env.traces[0]})
    state, runs = env.snapshot(), []
    for swapped in (False, True, False):
        env.restore(state)
        if swapped:
            env.swap_trace(env.traces[1], np.random.default_rng(0))
            assert_array_equal(env.snapshot()[1][env.columns], state[1][env.columns])
        runs.append([env.step(3)[0].tolist() for _ in range(8)])
    assert runs[0] == runs[2] != runs[1]


def test_streaming_resumes_from_a_log_as_it_stood():
    env, logged = StreamingEnv(), ["buffer", "bitrate", "chunks_left", "throughput_1"]
    seen = np.array([env.reset(seed=0)[0], *(env.step(level % 4)[0] for level in range(20))])
    env.resume(np.where(np.isin(env.FEATURES, logged), seen, np.nan), [])
    assert_allclose(env.snapshot()[1][env.columns], seen[-1], atol=2e-3)


@pytest.mark.parametrize(
    "content",
    [
        b"10 1.5\n11.5\t2\n13 0.25",
        b"\xef\xbb\xbftime,rate\r\n10,1.5\r\n11.5,2\r\n\r\n13,.25\r\n",
        b"Bus ride\n# seconds; Mbit/s\n10;1,500\n11,5;2\n13;0,25\n",
        '"10"\t"1.5"\n"11.5"\t"2e0"\n"13"\t"0.25"\n'.encode("utf-16"),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "ride.txt").write_bytes(content)
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    [trace] = StreamingEnv(tmp_path).traces
    assert (trace.times.tolist(), trace.rates.tolist()) == ([0, 1.5, 3], [1.5, 2, 0.25])


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        (StreamingEnv, "0 1\n2 1\n1 1", "line 3: the time goes backwards"),
        (StreamingEnv, "0 1\n1 -2", "line 2: Mbit/s cannot be -2"),
        (StreamingEnv, "0 1\n1 fast", "line 2: '1 fast' should be 2 numbers"),
        (StreamingEnv, "0;1\n1;1,234", "line 2: .* Write a decimal point"),
        (StreamingEnv, "time,rate\n?,1\n1,2\n2,2", "line 2: .* If it is a title"),
        (StreamingEnv, "0,1\n#DIV/0!,2\n2,2", "line 2: '#DIV/0!,2' should be"),
        (CongestionEnv, "N/A\n1\n2", "line 1"),
        (StreamingEnv, "0 5\n1 0", "carries no data"),
        (StreamingEnv, "", "holds no numbers"),
        (CongestionEnv, "0 1\n1 2", "line 1: '0 1' should be 1 number"),
        (CongestionEnv, "0.5\n1.5", "line 1: give whole milliseconds"),
        (CongestionEnv, "1700000000000", "Count from the start"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(kind, content, message, tmp_path):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(InputError, match=message):
        kind(tmp_path)
