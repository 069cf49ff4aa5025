"""Tests of the typed layer: concepts, reflection, CK's families and the portable engine."""
