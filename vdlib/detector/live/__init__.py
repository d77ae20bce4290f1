"""Live sources, watched together and never far behind the clock."""
