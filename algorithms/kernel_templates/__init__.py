"""The short form of a kernel template: one class, one descriptor and OpenCL C."""
