"""The OpenCL backend, as the runtime's loader finds it."""

from algorithms.opencl.interop import export_array, import_arrays
from algorithms.runtime.loader import EntryPoints

ENTRY_POINTS = EntryPoints(import_arrays, export_array)
