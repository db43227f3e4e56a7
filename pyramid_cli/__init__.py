"""The `pyramid` command."""
