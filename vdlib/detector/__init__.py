"""A saved model applied to any video, without the store: windows, events and export."""
