"""The page for the person who reviews what a scan flagged."""
