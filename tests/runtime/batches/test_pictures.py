from pathlib import Path

import rlmc
from tests.batch_provider import BatchProvider
from tests.pictures import COLOURS, Seeing, album
from tests.runtime.batches.common import leave_a_job, run


class SeeingInBatches(BatchProvider):
    def complete(self, path, headers, body):
        return Seeing().complete(path, headers, body)


def colours(P):
    return P.images().map_llm("Which colour? {image}", colour=rlmc.Labels(COLOURS))


def test_a_job_holds_pictures_and_is_picked_up_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = album(12)
    with SeeingInBatches({}) as provider:
        leave_a_job(provider, colours, Path("album"))
        result = run(provider, colours, Path("album"))
    assert [row["colour"] for row in result.value] == expected and sum(provider.sizes) == 2
