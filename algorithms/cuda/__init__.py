"""The CUDA backend: the PTX of NVIDIA's OpenCL compiler, launched through the CUDA driver."""
