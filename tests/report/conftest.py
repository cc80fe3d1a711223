import json
import os
from pathlib import Path

import pytest

from rlmc.cli.main import main
from rlmc.records.shelf import Shelf
from tests.root.conftest import scripted  # noqa: F401 (a fixture)


@pytest.fixture
def shelf():
    return Shelf(Path(os.environ["RLMC_CACHE"]))


@pytest.fixture
def listed(capsys):
    def runs(*flags):
        capsys.readouterr()
        assert main(["runs", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return runs


@pytest.fixture
def report(tmp_path):
    """Writes a run's page, and returns it parsed."""
    from bs4 import BeautifulSoup

    def write(*words):
        assert main(["report", *words, "--out", str(tmp_path / "report.html")]) == 0
        return BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "lxml")

    return write
