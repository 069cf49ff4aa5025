"""Whole networks against eager PyTorch, Inductor and OpenVINO."""
