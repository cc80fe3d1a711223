import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rlmc.cli.main import main
from rlmc.recording.folder import RecordFolder
from tests.databases import db, duck, pg, postgres_server, sqlite  # noqa: F401 (fixtures)
from tests.root.models import Models

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's cache, model or keys."""
    monkeypatch.setenv("RLMC_CACHE", str(tmp_path / "cache"))
    for name in list(os.environ):
        if name == "RLMC_MODEL" or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture
def short_pauses(monkeypatch):
    """Back-off keeps its shape, at a fiftieth of the length."""
    monkeypatch.setattr("rlmc.runtime.throttle.FIRST_PAUSE", 0.002)


@pytest.fixture
def scripted():
    """`scripted(turn, ...)` starts the models. A turn is code, or `!` and a whole reply."""
    with contextlib.ExitStack() as stack:

        def start(*turns, children=None, rules=None, **options):
            scripts = {**(children or {}), "": turns}
            return stack.enter_context(Models(scripts, rules or {}, **options))

        yield start


@pytest.fixture
def command(capsys):
    """Run `rlmc` and give its exit status, stdout and stderr."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file in a new working folder, and return its name."""
    monkeypatch.chdir(tmp_path)

    def save(name, content, encoding="utf-8"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def records():
    return RecordFolder(Path(os.environ["RLMC_CACHE"]))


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
