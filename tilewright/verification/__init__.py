"""Checks a kernel's result against its problem's float64 reference."""
