"""The pooling template."""
