"""What a fit tried, what each would gain and harm, and why it kept one."""

from abc_control.common.text import aligned, show, show_list
from abc_control.method.contest import LOG, Contest, Entry
from abc_control.method.estimate import Z
from abc_control.method.harms import show_rate
from abc_control.method.model import Model

_INDENT = " " * 10


def describe_contest(contest: Contest, belief: str) -> list[str]:
    if contest.unjudged:
        return [
            f"Tried     nothing in a model, since {contest.unjudged}",
            f"Kept      the {belief} belief, without that check of its behaviour",
        ]
    table = aligned([_row(entry) for entry in contest.entries])
    return [
        f"Tried     in a model of the system, on {contest.n_runs:,} logged runs of up to "
        f"{contest.horizon} steps.",
        f"{_INDENT}Estimated gain a run over usual practice, with its 95% interval:",
        *(f"{_INDENT}  {line}" for line in table.splitlines()),
        f"Kept      {_why_kept(contest)}",
    ]


def _row(entry: Entry) -> list[str]:
    name = "the log itself" if entry.name == LOG else f"{entry.name} belief"
    doubt = "" if entry.borne_out else "but logged rewards do not bear it out"
    return [name, f"{show(entry.gain, 3)} ± {show(Z * entry.error, 2)}", doubt]


def _why_kept(contest: Contest) -> str:
    if contest.winner is None:
        if any(entry.sure for entry in contest.entries if entry.name != LOG):
            return "usual practice: logged rewards bear out no sure gain"
        return "usual practice: no controller surely beats it"
    if contest.winner == contest.entries[0].name:
        return f"the {contest.winner} belief: it gains most"
    return f"the {contest.winner} belief: its gain is sure, and no sound one surely beats it"


def harm_lines(model: Model) -> list[str]:
    """What the fit expects of each, beside its limit."""
    harms, contest = model.calibration.harms, model.contest
    if not harms or contest is None:
        return []
    table = [["", "in the log", "limit", "estimated, with its 95% interval", "price"]]
    for harm in harms:
        *rates, estimate = (
            show_rate(rate, harm.event) for rate in (harm.logged, harm.limit, harm.estimate)
        )
        estimate += f" ± {show_rate(Z * harm.error, harm.event, 2)}"
        table.append([show(harm.name), *rates, estimate, show(harm.price, 3)])
    how = "from the logged outcomes" if contest.unjudged else "in a model of the system"
    gain = contest.entries[0]
    lines = [
        f"Harms     tried {how}. A price is the reward given up to avoid one.",
        *(f"{_INDENT}  {line}" for line in aligned(table).splitlines()),
    ]
    if contest.unjudged and not model.search.data.one_step:
        lines.append(f"{_INDENT}No model could judge, since {contest.unjudged}.")
    gained = f"{show(gain.gain, 3)} ± {show(Z * gain.error, 2)}"
    if not contest.lost:
        return [*lines, f"Kept      the {model.belief} belief: its gain over the log is {gained}"]
    over = [harm.name for harm in harms if harm.estimate > harm.limit]
    itself = f"It may itself pass the limit on {show_list(over)}. " * bool(over)
    lines.append("Kept      usual practice, which stands for want of a better")
    return [*lines, f"{_INDENT}{itself}Its gain over the log is {gained}."]
