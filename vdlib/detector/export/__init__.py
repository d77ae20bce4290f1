"""A detector as one ONNX file, from frames to a verdict."""
