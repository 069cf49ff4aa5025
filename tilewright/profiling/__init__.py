"""Verifying and timing kernels on scratch operands."""
