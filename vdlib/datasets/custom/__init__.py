"""The parts of `dataset: custom`: the user's own class folders or CSV."""
