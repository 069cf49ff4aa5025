"""Turns an engine and a problem into a `Schedule`. It needs a `Target` and no device."""
