"""The type of NumPy arrays, for annotations in modules that must not import NumPy."""

from typing import Any

from algorithms.lazy_modules import np

type HostArray = np.ndarray[Any, np.dtype[Any]]
