"""Composable Kernel's registry, dispatcher, keys and profiler functions."""
