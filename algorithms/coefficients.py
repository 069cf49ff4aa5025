"""The named coefficients of cost models, which are stored in TOML files.

Each line of a file holds one coefficient:

    tile_overhead = { value = 2000, unit = "cycles per tile" }

`python -m benchmarks.fit_costs` fits the values to recorded timings.
"""

import functools
import tomllib
from pathlib import Path
from typing import Any

COEFFICIENT_FILES: list["CoefficientFile[Any]"] = []


class CoefficientFile[T]:
    """The file `cost.toml` beside `module_path`, read on first use into the class `schema`.

    `schema` is a frozen attrs class with one float field for each coefficient. The fitting script
    assigns to `values`, so a cost model must not cache what it derives from them.
    """

    def __init__(self, schema: type[T], module_path: str) -> None:
        self.schema = schema
        self.path = Path(module_path).with_name("cost.toml")
        COEFFICIENT_FILES.append(self)

    @functools.cached_property
    def values(self) -> T:
        entries = tomllib.loads(self.path.read_text(encoding="utf-8"))
        return self.schema(**{name: entry["value"] for name, entry in entries.items()})
