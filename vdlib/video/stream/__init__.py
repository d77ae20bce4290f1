"""Addresses and cameras. A package apart, so that its code is in none of the store's keys."""

from vdlib.video.stream.download import fetch, is_live_address

__all__ = ["fetch", "is_live_address"]
