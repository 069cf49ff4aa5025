"""Conversion between data type tags and NumPy dtypes."""

import functools
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

from algorithms.lazy_modules import np
from concepts import DATA_TYPES, DataType

type NumpyType = np.dtype[Any]
type TypeLike = np.typing.DTypeLike | type[DataType]

_BY_NAME = {tag.numpy_name: tag for tag in DATA_TYPES}


class _NumpyTypes(Mapping[type[DataType], NumpyType]):
    """Importing ml_dtypes can take a second, so it is deferred until a lookup needs it."""

    def __init__(self) -> None:
        self._cache: dict[type[DataType], NumpyType] = {}

    def __getitem__(self, tag: type[DataType]) -> NumpyType:
        if tag not in self._cache:
            module = np if hasattr(np, tag.numpy_name) else importlib.import_module("ml_dtypes")
            self._cache[tag] = np.dtype(getattr(module, tag.numpy_name))
        return self._cache[tag]

    def __iter__(self) -> Iterator[type[DataType]]:
        return iter(DATA_TYPES)

    def __len__(self) -> int:
        return len(DATA_TYPES)


NUMPY_TYPES = _NumpyTypes()


@functools.lru_cache(maxsize=64)
def find_data_type(dtype: NumpyType) -> type[DataType] | None:
    """Return the tag of `dtype`, in either byte order, or None if it is unsupported."""
    return _BY_NAME.get(dtype.name)


def get_data_type(dtype: TypeLike, name: str = "the array") -> type[DataType]:
    if isinstance(dtype, type) and issubclass(dtype, DataType):
        return dtype
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    try:
        numpy_type = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{name} must be a NumPy type or a tag, got {dtype!r}") from None
    if (tag := find_data_type(numpy_type)) is None:
        raise TypeError(f"{name} has type {numpy_type}, which is none of {', '.join(_BY_NAME)}")
    return tag
