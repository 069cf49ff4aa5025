"""Running one of this package's modules in a child process."""

import os
import pickle
import subprocess
import sys


def run_worker(
    module_name: str, request: object, *arguments: str, timeout_seconds: float
) -> subprocess.CompletedProcess[bytes]:
    """The child reads the pickled `request` from stdin. Raises `OSError` if it cannot start."""
    # In a frozen application `sys.executable` is the application itself.
    if not sys.executable or getattr(sys, "frozen", False):
        raise OSError("sys.executable is not a Python interpreter")
    return subprocess.run(
        [sys.executable, "-P", "-m", module_name, *arguments],
        input=pickle.dumps(request),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=timeout_seconds,
    )
