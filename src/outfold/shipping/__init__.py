"""Ways to put a fitted stack to work elsewhere: as an ONNX graph, or behind HTTP."""
