from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file in a new working folder, and return its name."""
    monkeypatch.chdir(tmp_path)

    def save(name, content, encoding="utf-8"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return name

    return save
