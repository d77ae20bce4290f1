"""From a clip's frames to a model's input."""
