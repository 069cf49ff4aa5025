"""Brings stale entries up to date without a search, as after an upgrade."""

import logging
from collections import defaultdict
from collections.abc import Callable

from algorithms.opencl.devices import Device, devices, resolve
from algorithms.problems import BaseProblem
from algorithms.runtime.backend import DeviceLike
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry, find_current_entry
from tilewright.selection.staleness import find_entry_device, restore_problem
from tilewright.selection.store import Store
from tilewright.tuning.search import Search, TuningResult
from tilewright.tuning.sweeps import Outcome
from tilewright.tuning.tuner import validate_budget

_log = logging.getLogger("tilewright.tuning")


def retune_stale(
    seconds: float = 10,
    *,
    device: DeviceLike = None,
    on_outcome: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """Verifies and times each stale winner and the default kernel, and stores the faster.

    Without `device`, covers every device of this machine.
    Returns one outcome for each problem that had only stale entries. `seconds` limits the repeated
    timings of one problem. An entry that names a kernel or an operation which this process has not
    defined is left unchanged: the first gives a failed outcome, the second a logged warning.
    """
    validate_budget(seconds)
    store, local_devices = Store(), devices() if device is None else [resolve(device)]
    entries_by_key = defaultdict[tuple[Device, str], list[Entry]](list)
    for entry in store.entries():
        if local_device := find_entry_device(entry, local_devices):
            entries_by_key[local_device, entry.problem].append(entry)
    outcomes = []
    for (local_device, key), entries in entries_by_key.items():
        latest = max(entries, key=lambda entry: (entry.driver == local_device.driver, entry.date))
        try:
            problem = restore_problem(latest, local_device)
        except ValueError as error:
            _log.warning("skipping the tuning result for %s: %s", key, error)
            continue
        if find_current_entry(entries, problem):
            continue
        try:
            result = _retune_entry(latest, problem, seconds)
        except Exception as error:  # Includes errors of the driver and of a user's family.
            outcome = Outcome(problem, error=str(error))
        else:
            store.add_or_warn(result.entry)
            outcome = Outcome(problem, result.entry, result)
        outcomes.append(outcome)
        on_outcome(outcome)
    return outcomes


def _retune_entry(entry: Entry, problem: BaseProblem, seconds: float) -> TuningResult:
    try:
        winner = Choice.parse(entry.kernel).with_signature_of(problem)
    except (ValueError, TypeError) as error:
        # Storing the default would discard the winner of a family that is merely not imported.
        raise ValueError(
            f"the stored kernel is unknown; register its family or tune the problem again: {error}"
        ) from error
    search = Search(problem, seconds)
    search.compare_with_default(winner)
    # If the winner failed, its search no longer counts, and a budget of 0 lets a sweep repeat it.
    return search.get_result(0 if search.trials[winner].failure else entry.budget)
