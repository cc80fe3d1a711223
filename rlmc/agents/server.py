"""The MCP tools. Their docstrings are what an agent reads."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from rlmc import __version__
from rlmc.agents.session import AgentSession
from rlmc.errors import Error
from rlmc.sources.encoding import valid

_PROGRESS_SECONDS = 1.0
_INSTRUCTIONS = (
    "Use rlmc when a question needs every row of a file judged, or files too large to read: "
    "classify, filter, match, extract, find themes or summarise. A cheap model reads the rows, "
    "within a budget that the user set, and you write the Python. Start with `open`. Its folders: "
)


def serve(session: AgentSession) -> None:
    """Until standard input ends, or Ctrl-C."""
    ended: Future[None] = Future()

    def run() -> None:
        try:
            make_server(session).run("stdio")
            ended.set_result(None)
        except BaseException as error:  # noqa: BLE001 (the main thread raises it)
            ended.set_exception(error)

    # The SDK reads standard input on a thread that no signal stops. Unless that thread inherits
    # `daemon` from this one, Python would wait for it at exit.
    threading.Thread(target=run, daemon=True).start()
    while not wait([ended], 0.2).done:  # Windows delivers no signal in a wait
        pass
    ended.result()


def make_server(session: AgentSession) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "rlmc",
        instructions=f"{_INSTRUCTIONS}{session.folders}",
        version=__version__,
        log_level="ERROR",
    )
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    adds = ToolAnnotations(destructive_hint=False)

    def tool(hints: ToolAnnotations) -> Callable[[Any], None]:
        return lambda function: server.add_tool(
            function,
            description=inspect.getdoc(function),
            annotations=hints,
            structured_output=False,
        )

    async def answer(work: Awaitable[str], context: Context[Any, Any]) -> CallToolResult:
        reporting = asyncio.create_task(_report_progress(session, context))
        try:
            text, failed = await work, False
        except (Error, OSError) as error:
            text, failed = str(error), True
        finally:
            reporting.cancel()
        return CallToolResult(content=[TextContent(type="text", text=valid(text))], is_error=failed)

    @tool(reads)
    async def open(
        path: str,
        context: Context[Any, Any],
        name: str = "",
        options: dict[str, str | int] | None = None,
    ) -> CallToolResult:
        """Describe a file, folder or glob, and bind it to P for `python`. "." is the whole folder.

        The first call also gives the guide to the language. To use several inputs together, give
        each a `name`: they become P["name"]. `options`, such as {"header": 3}, are needed only
        when a message asks for one.
        """
        return await answer(session.open(path, name, options or {}), context)

    @tool(adds)
    async def python(code: str, context: Context[Any, Any]) -> CallToolResult:
        """Run Python on the opened input P, in a sandbox whose variables last between calls.

        Queries such as P.lines().filter_llm("Is it spam? {text}").count().collect() have a model
        read the rows. They are checked and priced first, and spend from the server's budget.
        """
        return await answer(session.python(code), context)

    @tool(adds)
    async def save(path: str, context: Context[Any, Any], value: str = "") -> CallToolResult:
        """Write a result to a new file in the server's folders.

        `value` is a variable or an expression. Without it, the last `Final` is saved. A path that
        ends in .csv, .jsonl, .json, .parquet, .txt or .md gets the value. One that ends in .rlm
        gets the code that computed it, which `rlmc run` can repeat on other data.
        """
        return await answer(session.save(path, value), context)

    @tool(reads)
    def guide() -> str:
        """Show the guide to the language again. The first `open` has already shown it."""
        return session.guide

    return server


async def _report_progress(session: AgentSession, context: Context[Any, Any]) -> None:
    """The figure is in seconds, as it must always rise, and a turn's total is not known ahead."""
    start = time.monotonic()
    while True:
        await asyncio.sleep(_PROGRESS_SECONDS)
        await context.report_progress(time.monotonic() - start, message=session.progress())
