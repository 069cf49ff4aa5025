"""The child process of `parallel_builds`. It compiles sources into the binary cache."""

import pickle
import sys

from algorithms.opencl import programs
from algorithms.opencl.devices import devices

if __name__ == "__main__":
    driver, sources = pickle.load(sys.stdin.buffer)
    device = {device.identity: device for device in devices()}[driver]
    for source in sources:
        programs.get_binary(device, source, "a program")
