"""Backbones, temporal heads, networks and their checkpoints."""
