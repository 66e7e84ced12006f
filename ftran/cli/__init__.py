"""Commands: they parse options, call the engine and print."""
