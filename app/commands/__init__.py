"""The subcommands. Each module adds its own to `cli.app`, and imports lazily."""
