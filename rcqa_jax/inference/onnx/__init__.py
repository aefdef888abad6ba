"""The ONNX Runtime back end, and the translation of the Flax network for it."""
