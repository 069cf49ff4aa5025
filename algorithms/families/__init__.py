"""Kernel families: for each, a descriptor, traits, limits and the engine that runs it."""
