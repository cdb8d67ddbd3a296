"""The package as users get it: installed in another environment, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = "abc_control", "corpus", "solvers", "experiments"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the working tree's sources, so that building leaves nothing in ours.

    Its symbolic links are plain files, as git makes them on Windows.
    """
    folder = tmp_path_factory.mktemp("clone")
    for name in FOLDERS:
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=skip)
    for name in FOLDERS[1:]:
        (folder / "abc_control" / name).unlink()
        (folder / "abc_control" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=clone)  # by way of the sdist
    return next((clone / "dist").glob("*.whl"))


def test_the_wheel_holds_every_file_and_only_under_abc_control(clone, wheel):
    expected = {
        str(Path("abc_control", path.relative_to(clone if name != "abc_control" else clone / name)))
        for name in FOLDERS
        for path in (clone / name).rglob("*.*")
        if path.resolve() == path
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def installed(target, home):
    """Make an environment that has ``target``. Returns its site-packages."""
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    # Borrow the dependencies. Python reads no .pth files there, so our editable install stays out.
    site = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    Path(site, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", "--no-compile", *options, target, cwd=home)
    return site


def test_a_git_url_installs_the_wheels_files_and_command(clone, wheel, tmp_path):
    site = Path(installed(f"git+{clone.as_uri()}", tmp_path))
    files = (path for path in (site / "abc_control").rglob("*") if path.is_file())
    with zipfile.ZipFile(wheel) as archive:
        expected = {n: archive.read(n) for n in archive.namelist() if ".dist-info/" not in n}
    assert {str(path.relative_to(site)): path.read_bytes() for path in files} == expected
    assert "abc-control demo" in run(tmp_path / "bin" / "abc-control", "--help", cwd=tmp_path)


def test_the_demo_runs_beside_a_users_own_solvers_and_experiments(wheel, tmp_path):
    home, work = tmp_path / "venv", tmp_path / "work"
    site, python = installed(wheel, home), home / "bin" / "python"
    (work / "experiments").mkdir(parents=True)
    for name in ("solvers.py", "corpus.py", "experiments/__init__.py"):
        (work / name).write_text("raise RuntimeError('this is not abc-control')")
    # The demo needs no extras.
    for name in ("cvxpy.py", "gymnasium.py", "distributed.py"):
        (work / name).write_text("raise ImportError('not installed')")

    # The kernels are the checkout's, byte for byte, so its compiled ones spare a minute.
    for cached in (path for name in FOLDERS for path in (ROOT / name).glob("**/__pycache__/*.nb?")):
        source = cached.parents[1] / f"{cached.name.split('.')[0]}.py"
        copy = Path(
            site,
            "abc_control",
            *source.relative_to(ROOT).parts[source.is_relative_to(ROOT / "abc_control") :],
        )
        if source.exists():
            shutil.copystat(source, copy)
            (copy.parent / "__pycache__").mkdir(exist_ok=True)
            shutil.copy(cached, copy.parent / "__pycache__")

    here = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(work)}}
    assert site in run(python, "-c", "import abc_control.solvers as s; print(s.__file__)", **here)
    smaller = (
        "from abc_control import cli; import abc_control.cli.demo as demo; demo._N_STAYS = 300; "
        "demo._COLUMNS += ' --n-updates 1500'"
    )
    output = run(python, "-c", f"{smaller}; raise SystemExit(cli.main(['demo']))", **here)
    assert "Advice    oxygen = on" in output
    assert "your own file" in output
    assert {path.name for path in (work / "abc-demo").iterdir()} >= {
        "report.html",
        "assessment.html",
    }
    assert "looks better than the log" in output
