"""Model-written sessions with the MCP server, replayed against a reader that follows rules.

Each file in `replays/` says who wrote its turns. They show that the server and its guide can be
used, and say nothing of any model's skill.
"""

import asyncio
import json
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client

from rlmc.agents.folders import Folders
from rlmc.agents.server import make_server
from rlmc.agents.session import AgentSession
from tests.agents.shop import Reader, write_files

REPLAYS = sorted(Path(__file__).with_name("replays").glob("*.json"))


@pytest.mark.parametrize("path", REPLAYS, ids=lambda path: path.stem)
def test_the_session_reaches_the_same_answer(path, tmp_path):
    replay = json.loads(path.read_text("utf-8"))
    write_files(tmp_path / "shop")

    async def main(session):
        async with Client(make_server(session)) as client:
            return [await client.call_tool(c["tool"], c["arguments"]) for c in replay["calls"]]

    folders = Folders([str(tmp_path / "shop")])
    with Reader() as reader, closing(AgentSession(folders, {"model": reader.model()})) as session:
        results = asyncio.run(main(session))
    assert [each.is_error for each in results] == [call["error"] for call in replay["calls"]]
    assert any(replay["final"] in each.content[0].text for each in results)
