"""Pose estimation on ONNX Runtime."""
