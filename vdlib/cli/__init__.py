"""The `vd` command."""
