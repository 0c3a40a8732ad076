//! The MCP server, and Claude Code as its host.
