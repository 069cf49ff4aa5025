"""One stored tuning result, and the check that it still describes the kernel that would run."""

import datetime
import hashlib
import logging
import reprlib
from collections.abc import Callable, Iterable
from typing import Any, Self

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.backend import Backend
from algorithms.runtime.loader import resolve_device
from tilewright.selection.choice import Choice

_MAX_TEXT_LENGTH = 10_000
_MIN_SECONDS, _MAX_SECONDS = 1e-12, 1e6

_log = logging.getLogger("tilewright.tuning")


class StaleEntryError(ValueError):
    """The entry was measured with another device, driver or kernel source."""


def _validate_text(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not (isinstance(value, str) and len(value) <= _MAX_TEXT_LENGTH):
        expected = f"a string of at most {_MAX_TEXT_LENGTH:,} characters"
        raise ValueError(f"{field.name!r} must be {expected}, got {reprlib.repr(value)}")
    if value.encode(errors="replace").decode() != value:
        raise ValueError(f"{field.name!r} contains an unpaired surrogate: {reprlib.repr(value)}")


def _make_duration_validator(minimum: float) -> Callable[[object, Any, Any], None]:
    def validate(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and minimum <= value <= _MAX_SECONDS):
            expected = f"a number from {minimum:g} to {_MAX_SECONDS:g}"
            raise ValueError(f"{field.name!r} must be {expected}, got {reprlib.repr(value)}")

    return validate


@attrs.frozen
class Entry:
    """A row of the store.

    `kernel` is an instance string with an optional split-K suffix `+N`, and `source` the digest of
    its generated programs. `seconds` is the duration of one call. `budget` is the search's time
    limit in seconds, or 0 if the search was incomplete.
    """

    device: str = attrs.field(validator=_validate_text)
    driver: str = attrs.field(validator=_validate_text)
    problem: str = attrs.field(validator=_validate_text)
    kernel: str = attrs.field(validator=_validate_text)
    source: str = attrs.field(validator=_validate_text)
    seconds: float = attrs.field(validator=_make_duration_validator(_MIN_SECONDS))
    budget: float = attrs.field(validator=_make_duration_validator(0))
    date: str = attrs.field(validator=_validate_text)

    @classmethod
    def from_measurement(
        cls, problem: BaseProblem, choice: Choice, seconds: float, budget: float
    ) -> Self:
        device = resolve_device(problem.device)
        key = device.name, device.driver, problem.store_key
        digest, today = _compute_source_digest(choice, problem), datetime.date.today().isoformat()
        return cls(*key, choice.name(), digest, seconds, float(budget), today)

    def check_device(self, device: Backend) -> None:
        """Raises StaleEntryError unless the entry was measured on `device` with its driver."""
        if self.device != device.name:
            raise StaleEntryError(f"it was measured on another device, {self.device}")
        if self.driver != device.driver:
            raise StaleEntryError(f"it was measured with another driver, {self.driver}")

    def resolve_choice(self, problem: BaseProblem) -> Choice:
        """The stored kernel under the signature of `problem`, or a StaleEntryError."""
        self.check_device(resolve_device(problem.device))
        try:
            choice = Choice.parse(self.kernel).with_signature_of(problem)
            digest = _compute_source_digest(choice, problem)
        except Exception as error:  # The string is untrusted, and may name a user's family.
            raise StaleEntryError(f"its kernel is unknown or unsupported: {error}") from error
        if digest != self.source:
            raise StaleEntryError("its kernel's source has changed")
        return choice


def find_current_entry(
    entries: Iterable[Entry], problem: BaseProblem
) -> tuple[Entry, Choice] | None:
    """The first of the `entries` for `problem` that is not stale on the problem's device."""
    for entry in entries:
        try:
            return entry, entry.resolve_choice(problem)
        except StaleEntryError as error:
            _log.info("ignoring a tuning result for %s: %s", entry.problem, error)
    return None


def _compute_source_digest(choice: Choice, problem: BaseProblem) -> str:
    # Omit the instance string: it names layouts, and several layouts can have the same strides.
    source = choice.source(problem).replace(choice.kernel.instance_string(), "")
    return hashlib.sha256(source.encode()).hexdigest()
