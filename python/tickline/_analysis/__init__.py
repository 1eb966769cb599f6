"""Questions asked of a trace. Each is a function of its columns alone."""
