import os
import subprocess
import sys
from pathlib import Path

import pytest

import rlmc
from rlmc.inputs import as_source
from rlmc.temporary import atomic_write

HALFWAY = """
import rlmc, sys
from pathlib import Path
from rlmc.temporary import atomic_write
from rlmc.inputs import as_source
source = as_source(iter(["copied to a temporary file"]))
with atomic_write(Path("out.txt")) as file:
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_process_leaves_nothing_for_long_and_a_live_one_loses_nothing(save, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", os.path.dirname(os.path.abspath(save("tmp/mine", ""))))
    environment = {**os.environ, "TMPDIR": "tmp", "PYTHONPATH": str(Path(rlmc.__file__).parents[1])}

    def temporary_after_work():
        with atomic_write(Path("other.txt")):
            as_source(iter(["a"]))
        return set(Path().rglob(".rlmc-*"))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HALFWAY], env=environment, **pipes) as child:
        child.stdout.readline()
        in_use = set(Path().rglob(".rlmc-*"))
        assert len(in_use) == 3 and temporary_after_work() == in_use
        child.kill()
    assert not temporary_after_work()
    assert os.listdir("tmp") == ["mine"] and not os.path.exists("out.txt")


def test_an_error_leaves_the_old_file(save):
    path = Path(save("a.txt", "old"))
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert os.listdir() == ["a.txt"] and path.read_text() == "old"
