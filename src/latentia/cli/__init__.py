"""The `latentia` command."""
