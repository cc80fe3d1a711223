"""A coding agent as the root model: an MCP server over the sandbox."""
