"""Kernel interfaces, tensors, traits and the base classes of families."""
