"""Show one decision with the past cases behind it, or every decision of an episode."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from abc_control.cli import options
from abc_control.common.errors import InputError
from abc_control.common.text import wrapped

if TYPE_CHECKING:
    from abc_control.corpus.dataset import Dataset
    from abc_control.corpus.log import EpisodeId
    from abc_control.decision import Decision
    from abc_control.method.model import Model


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--episode", metavar="E", help="its id; needed if the log has several")
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--step", type=int, metavar="T", help="from 0 (default: the last)")
    when.add_argument("--all-steps", action="store_true", help="review the whole episode")
    parser.add_argument(
        "--versus", metavar="ACTION", help="say why not this action; commas part its components"
    )
    many: dict[str, Any] = {"type": options.names, "action": "extend", "default": []}
    parser.add_argument(
        "--without", **many, metavar="E,E", help="decide as if the model lacked these episodes"
    )
    parser.add_argument(
        "--without-cases",
        **many,
        metavar="N,N",
        help="likewise, those behind the cases so numbered",
    )
    parser.add_argument("--full", action="store_true", help="print every case, row and candidate")
    parser.add_argument("--html", metavar="FILE", help="write the report, as one page")
    parser.add_argument("--record", metavar="FILE", help="append the decision to this audit record")
    options.add_decision(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.corpus.dataset import read_like
    from abc_control.storage.model_file import load_model

    _check(arguments)
    model = load_model(arguments.model)
    log = read_like(arguments.log, model.search.data.schema)
    show = _show_episode if arguments.all_steps else _show_step
    show(model, log, log.find_episode(arguments.episode), arguments)
    if arguments.html is not None:
        sys.stdout.flush()
        print(f"Wrote {arguments.html}", file=sys.stderr)


def _show_step(model: Model, log: Dataset, position: int, arguments: argparse.Namespace) -> None:
    from abc_control.corpus.log import checked_step
    from abc_control.decision import Decision
    from abc_control.editing import edits
    from abc_control.explain.terminal import explain
    from abc_control.explain.what_if import WhatIf
    from abc_control.method.deciding import decide_in

    settings = options.decision(arguments)
    step = checked_step(arguments.step, int(log.starts[position + 1] - log.starts[position]))
    decision = Decision._of(decide_in(model, log, position, step, **settings))
    versus, what_if = options.action(arguments.versus, model.search.data.schema.action), None
    if dropped := arguments.without + _episodes_behind(decision, arguments.without_cases):
        before, model = decision, edits.without(model, dropped, False)
        decision = Decision._of(decide_in(model, log, position, step, **settings))
        what_if = WhatIf(before, decision)
    if arguments.record is not None:
        decision.record(arguments.record)
    if arguments.html is not None:
        from abc_control.report import decision_page, saved

        saved(decision_page(decision, versus, (), what_if), arguments.html)
    if arguments.json:
        result = {"episode": log.episode_ids[position], "step": step, **decision.to_dict()}
        result |= {} if versus is None else {"versus": decision.versus(versus).to_dict()}
        print(json.dumps(result | (what_if.to_dict() if what_if else {})))
    else:
        print(explain(decision, versus, what_if, arguments.full))


def _check(arguments: argparse.Namespace) -> None:
    from abc_control.storage import audit

    if arguments.all_steps and (arguments.versus is not None or arguments.without_cases):
        raise InputError("--versus and --without-cases are about one step; leave out --all-steps.")
    if arguments.record is not None:
        if arguments.without or arguments.without_cases:
            raise InputError(
                "a decision without some episodes comes from no saved model, so it could not be "
                "replayed. Save that model with abc-control edit, or leave out --record."
            )
        if arguments.record == arguments.html:
            raise InputError("--record and --html name the same file.")
        audit.check_record_path(arguments.record)
    if arguments.html is not None:
        from abc_control.report import check_report_path

        check_report_path(arguments.html)


def _episodes_behind(decision: Decision, numbers: Sequence[str]) -> list[EpisodeId]:
    cases = {str(number): case for number, case in enumerate(decision.cases, start=1)}
    for number in numbers:
        if number not in cases:
            raise InputError(f"there is no case {number!r}; the decision has 1 to {len(cases)}.")
    return [row.episode for number in numbers for row in cases[number].rows]


def _show_episode(model: Model, log: Dataset, position: int, arguments: argparse.Namespace) -> None:
    from abc_control.decision import Review
    from abc_control.editing import edits
    from abc_control.explain.caveats import describe_forbidden
    from abc_control.explain.figures import show_logged
    from abc_control.explain.overview import describe_decision
    from abc_control.explain.review import review as review_in
    from abc_control.explain.what_if import WhatIf, describe_steps
    from abc_control.storage import audit

    settings = options.decision(arguments)
    review, what_ifs = Review._of(review_in(model, log, position, **settings)), []
    if arguments.without:
        before, model = review, edits.without(model, arguments.without, False)
        review = Review._of(review_in(model, log, position, **settings))
        what_ifs = list(map(WhatIf, before.decisions, review.decisions))
    if arguments.record is not None:
        audit.append(review.decisions, arguments.record)
    if arguments.html is not None:
        from abc_control.report import episode_page, saved

        saved(episode_page(review, what_ifs), arguments.html)
    for notice in (what_ifs and describe_steps(what_ifs), describe_forbidden(review.decisions)):
        if notice and not arguments.json:
            print(wrapped(notice))
    differing = set(review.disagreements)
    for step, decision in enumerate(review.decisions):
        if arguments.json:
            place = {"episode": review.episode, "step": step, "disagrees": step in differing}
            what_if = what_ifs[step].to_dict() if what_ifs else {}
            print(json.dumps(place | decision.to_dict() | what_if))
        else:
            space = decision._model.search.data.schema.action
            mark = f"; the log has {show_logged(space, decision._history.actions[-1])}"
            print(describe_decision(decision, review.episode, step) + mark * (step in differing))
