"""One module per command. Its docstring is its help text; it defines `arguments` and `run`."""
