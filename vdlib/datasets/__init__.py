"""From a dataset's folder to one manifest, its groups and its splits."""
