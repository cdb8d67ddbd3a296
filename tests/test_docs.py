"""The docs' examples run, and the docs keep up with the code.

The forecasts' Python and the page on reasons are run beside those packages' other tests.
"""

import os
import re
import shlex
import shutil
from dataclasses import fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path

import pytest
import wards

from abc_control.experiments.benchmarks.service import serving
from abc_control.experiments.ward import generate_log
from abc_control.selection.fitting import fit_model

ROOT = Path(__file__).parents[1]
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))
MANUAL = [ROOT / "README.md", *sorted({*(ROOT / "docs").rglob("*.md")} - {*REFERENCE})]
HOW_TO = "logs", "decisions", "report", "edits", "evaluation", "assessment", "research"
PUBLIC = "abc_control", "abc_control.forecast", "abc_control.reasons", "abc_control.solvers"
PUBLIC += "abc_control.serve", "abc_control.experiments.hospital", "abc_control.experiments.zone"
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder to work in. Fits are cut short."""

    def briefly(data, config, *others, **options):
        return fit_model(data, replace(config, n_updates=30), *others, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("abc_control.beliefs.planned.fitting._MOST_DRAWS", 1)
    monkeypatch.setattr("abc_control.controller.fit_model", briefly)
    monkeypatch.setattr("abc_control.selection.fitting.fit_model", briefly)
    return tmp_path


@pytest.fixture
def demo(scratch):
    """A small version of the folder that the demo writes."""
    folder = scratch / "abc-demo"
    folder.mkdir()
    wards.files(folder)
    generate_log(35).to_csv(folder / "ward.csv", index=False)
    generate_log(10, seed=1).to_csv(folder / "later.csv", index=False)
    return folder


def run_examples(page, cli, languages="sh|python"):
    run_blocks(read(ROOT / page), cli, languages)


def run_blocks(text, cli, languages="sh|python", names=()):
    blocks, names = re.findall(rf"^```({languages})\n(.*?)^```", text, re.M | re.S), dict(names)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "cd":
                os.chdir(*arguments)
            elif program != "make":
                assert program == "abc-control"
                status, _, errors = cli(*arguments)
                assert status == 0, errors
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_first_examples_need_only_the_demos_log(page, cli, demo):
    (demo / "ward.abc").unlink()
    run_examples(page, cli)


@pytest.mark.parametrize("topic", HOW_TO)
def test_the_how_to_examples_run(topic, cli, demo):
    os.chdir(demo)
    if topic == "evaluation":  # It goes on from the tutorial's files.
        shutil.copyfile("ward.abc", "mine.abc")
        shutil.copyfile("later.csv", "test.csv")
    run_examples(f"docs/{topic}.md", cli)


def test_the_page_on_events_leads_from_raw_tables_to_a_report(cli, scratch):
    recipe = re.search(r"```toml\n(.*?)```", read(ROOT / "docs" / "events.md"), re.S)
    Path("recipe.toml").write_text(recipe[1])
    run_examples("docs/events.md", cli)
    assert "lactate_since" in read(Path("stay.html"))


def test_the_page_on_operating_leads_from_a_historian_to_a_closed_loop(cli, scratch):
    text = read(ROOT / "docs" / "operating.md")
    Path("limits.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.S)[1])
    before, after = text.split("abc-control serve room.abc --port 8000 --record room.jsonl &\n")
    names = run_blocks(before.replace("n_days=125", "n_days=22") + "```", cli)
    with serving(Path("room.abc"), Path("room.jsonl")) as (_, port):
        run_blocks(after.replace(":8000", f":{port}").removeprefix("```"), cli, names=names)
    assert len(read(Path("room.jsonl")).splitlines()) == 144
    assert "No drift was found" in read(Path("shadow.html"))


def test_the_page_on_trials_leads_from_a_file_to_its_assessment(cli, scratch):
    run_examples("docs/trials.md", cli)
    assert "over the control" in read(Path("trial.html"))


def test_the_page_on_harms_leads_from_a_trial_to_its_trade_off(cli, scratch):
    text = read(ROOT / "docs" / "harms.md")
    run_blocks(text.replace("4000", "1800").replace("3000", "1000"), cli)
    page = read(Path("pain.html"))
    assert "limits on harms" in page
    assert "Targeting aspirin" in page
    assert Path("cost.png").stat().st_size > 10_000


def test_the_forecast_command_runs(cli, demo):
    os.chdir(demo)
    run_examples("docs/forecasts.md", cli, "sh")


def test_links_lead_somewhere():
    broken = []
    for page in [*MANUAL, ROOT / "CHANGELOG.md"]:
        for target, anchor in LINK.findall(read(page)):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append((page.name, target, anchor))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return [re.sub(r"[^\w -]", "", title).strip().lower().replace(" ", "-") for title in headings]


def test_every_image_is_shown():
    shown = {Path(target).name for page in MANUAL for target, _ in LINK.findall(read(page))}
    assert {image.name for image in (ROOT / "docs" / "images").iterdir()} <= shown


def test_the_reference_has_each_public_name_once_and_no_other():
    listed = [name for page in REFERENCE for name in re.findall(r"^::: (.*)", read(page), re.M)]
    public = [f"{package}.{name}" for package in PUBLIC for name in import_module(package).__all__]
    assert sorted(listed) == sorted(public)


def test_the_reference_shows_every_public_field():
    """A field is shown if its class's docstring names it, or if the directive shows them all."""
    hidden = []
    for page in REFERENCE:
        for package, name, options in re.findall(r"::: (.*)\.(\w+)\n((?: .*\n)*)", read(page)):
            kind = getattr(import_module(package), name)
            if is_dataclass(kind) and "show_if_no_docstring: true" not in options:
                names = {field.name for field in fields(kind) if not field.name.startswith("_")}
                hidden += [(name, n) for n in names - {*re.findall(r"\w+", kind.__doc__)}]
    assert hidden == []


def test_each_figure_in_a_table_of_results_stands_in_its_studys_file():
    def figures(text):
        cells = (line.split("|")[2:] for line in text.splitlines() if line.startswith("|"))
        return set(re.findall(r"−?\d[\d,]*\.?\d*", str([*cells][2:])))

    sections = read(ROOT / "docs" / "results.md").split("\n## ")[1:]
    for section in sections:
        names = re.findall(r"`(?:experiment |bench )?([a-z]+)`", section)
        files = [
            path for name in names if (path := ROOT / "results" / name / "results.md").exists()
        ]
        measured = figures("|\n|\n" + "".join(map(read, files)))
        for table in re.findall(r"(?:^\|.*\n)+", section, re.M):
            assert figures(table) - measured == set(), section.splitlines()[0]


def test_the_manual_stays_short():
    assert sum(len(read(page).split()) for page in MANUAL) <= 22_000
