"""The implementations of the `finpath` subcommands. Each module is imported only when its command runs."""
