"""Frames and features in HDF5 shards, shared by every run of a project."""
