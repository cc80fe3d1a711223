import json
import shutil
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def expected(request, tmp_path, monkeypatch):
    """Unpack a release's files in the working folder, and give what it made of them itself."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RLMC_CACHE", str(tmp_path / "scratch"))
    shutil.unpack_archive(request.param)
    return json.loads(Path("expected.json").read_text())
