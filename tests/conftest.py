import os

import pytest
from hypothesis import HealthCheck, settings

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
