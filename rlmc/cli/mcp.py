"""rlmc mcp FOLDER..."""

import argparse
from contextlib import closing

from rlmc.cli import options
from rlmc.cli.main import COMPLETE


def declare(parser: argparse.ArgumentParser) -> None:
    about = "a folder that the agent may read, and add files to"
    parser.add_argument("folders", nargs="+", metavar="FOLDER", help=about)
    options.declare(parser, "mcp")


def execute(args: argparse.Namespace) -> int:
    from rlmc.agents.folders import Folders
    from rlmc.sources.extras import need

    folders = Folders(args.folders)
    need("mcp.server.mcpserver", "mcp", "rlmc mcp")
    from rlmc.agents.server import serve
    from rlmc.agents.session import AgentSession

    with closing(AgentSession(folders, options.read(args))) as session:
        serve(session)
    return COMPLETE
