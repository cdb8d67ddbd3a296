"""The docs' examples run, and the docs keep up with the code."""

import ast
import re
import shlex
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import pytest
import wards

import abc_control
from abc_control.experiments.ward import generate_log
from abc_control.method.fitting import fit_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOPICS = "tutorial", "commands", "python", "report", "edits", "evaluation", "audit"
TOPICS += ("conservativeness",)
RUNNABLE = ["README.md", *(f"docs/{topic}.md" for topic in TOPICS)]


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    def briefly(data, config, *others, **options):
        return fit_model(data, replace(config, n_updates=30), *others, **options)

    wards.files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("abc_control.controller.fit_model", briefly)
    monkeypatch.setattr("abc_control.method.fitting.fit_model", briefly)
    generate_log(30).to_csv("ward.csv", index=False)
    generate_log(10, seed=1).to_csv("later.csv", index=False)
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^abc-control (?!bench|experiment)(.*)", code, re.M):
            status, _, errors = cli(*shlex.split(command, comments=True))
            assert status == 0, errors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "python.md").read_text()
    names = [*abc_control.__all__, *vars(abc_control.Controller)]
    for kind in (getattr(abc_control, name) for name in abc_control.__all__):
        if is_dataclass(kind) and kind is not abc_control.Dataset:
            names += [*vars(kind), *(field.name for field in fields(kind))]
    assert [n for n in names if n[0] != "_" and not re.search(rf"[`.]{n}\b", text)] == []


def test_the_reference_gives_the_true_defaults():
    table = (ROOT / "docs" / "python.md").read_text().split("## Config")[1]
    stated = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", table, re.M)
    defaults = {field.name: field.default for field in fields(abc_control.Config)}
    assert {name: ast.literal_eval(value) for name, value in stated} == defaults
