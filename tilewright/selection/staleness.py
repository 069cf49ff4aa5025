"""Finds the stored entries that calls on this machine ignore, and the reason for each."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from algorithms.opencl.devices import Device, devices
from algorithms.problems import BaseProblem
from tilewright.problems.store_keys import parse_problem_key
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry


def restore_problem(entry: Entry, device: Device) -> BaseProblem:
    """The problem that `entry` was measured for, on `device`. Raises ValueError for a bad key."""
    problem = parse_problem_key(entry.problem).with_device(device)
    # The key has strides in place of layouts. The instance string has the original layouts.
    with contextlib.suppress(Exception):
        signature: Any = Choice.parse(entry.kernel).kernel.signature
        original = problem.with_signature(signature)
        if original.store_key == entry.problem:
            return original
    return problem


def find_stale_entries(entries: Iterable[Entry]) -> dict[Entry, str]:
    """Maps each of `entries` that no device of this machine would use to the reason."""
    entries = list(entries)
    try:
        local_devices = devices() if entries else ()
    except RuntimeError:  # No OpenCL runtime is installed.
        local_devices = ()
    reasons = {entry: _get_stale_reason(entry, local_devices) for entry in entries}
    current_keys = {(entry.device, entry.problem) for entry in entries if not reasons[entry]}
    return {
        entry: reason + " (superseded)" * ((entry.device, entry.problem) in current_keys)
        for entry, reason in reasons.items()
        if reason
    }


def find_entry_device(entry: Entry, candidates: Sequence[Device]) -> Device | None:
    """The candidate with the entry's device name, preferably with its driver too."""
    matches = (device for device in candidates if device.name == entry.device)
    return max(matches, key=lambda device: device.driver == entry.driver, default=None)


def _get_stale_reason(entry: Entry, local_devices: Sequence[Device]) -> str | None:
    if (device := find_entry_device(entry, local_devices)) is None:
        return "its device is not present"
    try:
        entry.check_device(device)
        entry.resolve_choice(restore_problem(entry, device))
    except ValueError as error:
        return " ".join(str(error).split())
    return None
