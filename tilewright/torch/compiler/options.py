"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from typing import Self

import attrs


@attrs.frozen(kw_only=True)
class Options:
    freezing: bool = False
    allow_winograd: bool = False
    cuda_graphs: bool = False

    @classmethod
    def from_mapping(cls, options: Mapping[str, object] | None) -> Self:
        values, known_names = {}, attrs.fields_dict(cls)
        for name, value in (options or {}).items():
            if name not in known_names:
                raise ValueError(
                    f"the tilewright backend has no option {name!r}; "
                    f"known: {', '.join(known_names)}"
                )
            if not isinstance(value, bool):
                raise TypeError(f"the option {name} must be True or False, got {value!r}")
            values[name] = value
        return cls(**values)
