"""The subcommands, each a module that defines ``command``, and what only they use."""
