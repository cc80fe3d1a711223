import pytest


@pytest.fixture(autouse=True)
def quick(monkeypatch, short_pauses):
    monkeypatch.setattr("rlmc.runtime.batches.gateway.QUIET", 0.1)
    monkeypatch.setattr("rlmc.runtime.batches.jobs.FIRST_POLL", 0.01)
    monkeypatch.setattr("rlmc.runtime.batches.jobs.LISTING_DELAY", 0.05)
