"""The normalization template."""
