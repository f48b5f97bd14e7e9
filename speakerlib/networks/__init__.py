"""Pretrained neural networks, in ONNX files. They need the extra `network`, which is imported late."""
