"""The child process of `probes`. It reads a request from stdin, and writes the results to a file.

The file's existence tells the parent that the device was reached.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

from algorithms.opencl.devices import devices
from algorithms.runtime.backend import BuildError, LaunchError
from algorithms.runtime.plan import Plan
from algorithms.runtime.transfers import to_device

if sys.platform != "win32":
    import resource


def run_request(result_path: Path) -> None:
    driver, schedules, buffers, parameters = pickle.load(sys.stdin.buffer)
    device = {device.identity: device for device in devices()}[driver]
    device.queue.finish()
    with result_path.open("wb") as result_file:
        for schedule in schedules:
            arrays = [to_device(np.frombuffer(buffer, np.uint8), device) for buffer in buffers]
            Plan("the probe", device, schedule).run(arrays, parameters)
            result_file.write(arrays[-1].numpy().tobytes())


if __name__ == "__main__":
    if sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        run_request(Path(sys.argv[1]))
    except (BuildError, LaunchError) as error:
        sys.exit(str(error))
    except MemoryError:  # It depends on other processes, so the outcome must not be stored.
        Path(sys.argv[1]).unlink(missing_ok=True)
        raise
