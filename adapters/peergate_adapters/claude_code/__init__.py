"""Claude Code: hooks that gate its tools and deliver its mail."""
