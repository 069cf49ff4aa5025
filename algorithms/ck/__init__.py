"""CK's kernel families, with their descriptors, traits, constraints and instance tables."""
