"""Devices, buffers and programs, and the OpenCL C that kernels are made of."""
