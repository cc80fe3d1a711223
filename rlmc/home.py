"""Where rlmc keeps its cache, run records and downloaded models."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Answers and run records live here unless a run names another folder."""
    return Path(os.environ.get("RLMC_CACHE") or platformdirs.user_cache_path("rlmc"))


def models_folder() -> Path:
    """Apart from the answers, so that a new cache never means a new download."""
    return platformdirs.user_cache_path("rlmc") / "models"
