"""What a fit tried, what each would gain, and why it kept one."""

from abc_control.common.text import aligned, show
from abc_control.method.contest import LOG, Contest, Entry
from abc_control.method.estimate import Z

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
