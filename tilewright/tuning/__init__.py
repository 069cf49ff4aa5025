"""Autotuning, and the store of its results."""
