"""The sections of an assessment that draw curves: targeting, and the readings' courses."""

from collections.abc import Iterator

from abc_control.common.sections import Block, Lines, Table
from abc_control.common.text import percent, show
from abc_control.evaluation.assessment.courses import CHECKED_AHEAD, LEAST_UNDER_WAY
from abc_control.evaluation.assessment.results import Course, Findings, Quartiles, Targeting
from abc_control.evaluation.results import written

_TABLED = 0.1, 0.2, 0.5, 1.0
_CURVE, _LOGGED, _ADVISED = "targeted, 95% band", "observed", "advised (estimate)"
_VERDICTS = {
    "better": "beats treating at random",
    "worse": "does worse than treating at random",
    "cannot tell": "is not surely better or worse than treating at random",
}


def targeting(found: Findings) -> Iterator[Block]:
    if not found.targeting:
        return
    curves, net = found.targeting, ", after the price of any harms" * bool(found.harms)
    yield (
        "If only a share can have an action, it goes to those whom the controller expects to gain "
        f"most{net}. Each curve is the estimated gain in everyone's mean {show(found.reward)}, "
        f"against {show(found.action)} = {next(iter(curves.values())).baseline} for all."
    )
    for name, curve in curves.items():
        yield (
            f"Targeting {name} {_VERDICTS[curve.verdict]}: the area between its curve and the "
            f"line is {written(curve.area)}."
        )
    yield from (_curve(name, curve) for name, curve in curves.items())
    rows = [
        [name, percent(share), written(gain), show(share * curve.gains[-1].value, 3)]
        for name, curve in curves.items()
        for share, gain in zip(curve.shares, curve.gains, strict=True)
        if share in _TABLED
    ]
    yield Table([show(found.action), "Treated", "Gain, targeted", "Gain, at random"], rows)


def _curve(name: str, curve: Targeting) -> Lines:
    series = {
        _CURVE: [gain.value for gain in curve.gains],
        "at random": [share * curve.gains[-1].value for share in curve.shares],
    }
    band = [(gain.low or 0.0, gain.high or 0.0) for gain in curve.gains]
    shares = [100 * share for share in curve.shares]
    return Lines(f"Gain from {name}", "% treated", shares, series, bands={_CURVE: band})


def courses(found: Findings) -> Iterator[Block]:
    if found.courses:
        yield (
            "Each line is a median, and its band holds the middle half of the held-out episodes "
            f"that are still under way, while those are at least {LEAST_UNDER_WAY}. The observed "
            "course was logged. The advised one is an estimate: a model of the system replays each "
            "episode, with the luck that it had, under the controller."
        )
        yield from (_course(show(name), course) for name, course in found.courses.items())
        rows = []
        for name, one in found.courses.items():
            ends = _spread(one.logged[-1]), _spread(one.advised[-1])
            rows.append([show(name), str(one.steps[-1]), *ends, f"{one.miss:.2f}"])
        head = ["Reading", "At step", "Observed", "Advised (estimate)", "The model's miss"]
        yield Table(head, rows)
        yield (
            f"As a check, the model predicts up to {CHECKED_AHEAD} steps ahead from the logged "
            "actions. Its miss is how far that median lies from the observed one, in standard "
            "deviations. A model that reproduces the log can still be wrong about other actions."
        )
    for why in found.courses_left_out:
        yield f"{'One reading' if found.courses else 'This'} is left out, because {why}."


def _spread(quartiles: Quartiles) -> str:
    low, middle, high = (show(value, 3) for value in quartiles)
    return f"{middle} ({low} to {high})"


def _course(title: str, course: Course) -> Lines:
    ways = {_ADVISED: course.advised, _LOGGED: course.logged}
    series = {name: [middle for _, middle, _ in way] for name, way in ways.items()}
    bands = {name: [(low, high) for low, _, high in way] for name, way in ways.items()}
    series["check"] = list(course.reproduced)
    return Lines(title, "step", course.steps, series, bands=bands, from_zero=False)
