import os
from pathlib import Path

import pytest

from abc_control.cli import main

SLOW = (
    *(
        "test_studies.py",
        "test_planned.py",
        "test_cluster.py",
        "test_install.py",
        "test_speed.py",
        "test_pendulum.py",
    ),
    *("test_response.py", "test_networking.py", "test_loading.py", "test_reasons_study.py"),
    *("test_browser.py", "test_service.py", "test_docs.py"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow files' tests, and start them first so that parallel workers end together."""
    items.sort(key=lambda item: SLOW.index(item.path.name) if item.path.name in SLOW else len(SLOW))
    for item in items:
        if item.path.name in SLOW or "shared_data" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("ABC_CONTROL_DATA", "")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("set ABC_CONTROL_DATA to the folder of real data")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Returns the exit status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
