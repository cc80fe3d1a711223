"""Where rlmc keeps its cache, run records and downloaded models."""

import os
from pathlib import Path

import platformdirs

# In the cache folder. A number is the version of what the folder holds.
OCR_FOLDER, QUERIES_FOLDER = "ocr-1", "queries"


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Where answers and run records live."""
    named = given or os.environ.get("RLMC_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("rlmc")


def models_folder() -> Path:
    """Apart from the answers, so that a new cache never means a new download."""
    return platformdirs.user_cache_path("rlmc") / "models"
