import importlib
import os
import random
import shutil
import tempfile
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # Workers inherit the directory, so they share built programs but not the user's state.
        directory = os.environ["TILEWRIGHT_CACHE_DIR"] = tempfile.mkdtemp(
            prefix="tilewright-tests-"
        )
        config.add_cleanup(lambda: shutil.rmtree(directory))


@pytest.fixture(autouse=True, scope="session")
def select_backend(request):
    if request.config.getoption("cuda"):
        device = importlib.import_module("algorithms.cuda.torch_arrays").TorchDevice.from_ordinal(0)
        importlib.import_module("algorithms.opencl.devices")._get_default_device = lambda: device
        # A problem would otherwise refer to the OpenCL device, and its plans would run there.
        type(device).default_queue_device = device


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if (limit := config.getoption("max_cases")) is None:
        return
    cases_by_function = defaultdict(list)
    for item in items:
        if item.get_closest_marker("exhaustive") or item.get_closest_marker("toolchain"):
            cases_by_function[item.nodeid.partition("[")[0]].append(item)
    dropped = set()
    for function, cases in cases_by_function.items():
        dropped.update(random.Random(function).sample(cases, max(len(cases) - limit, 0)))
    config.hook.pytest_deselected(items=[*dropped])
    items[:] = [item for item in items if item not in dropped]


def pytest_addoption(parser):
    parser.addoption(
        "--max-cases",
        type=int,
        help="run a seeded sample of this many cases of each exhaustive or toolchain test",
    )
    parser.addoption(
        "--cuda", action="store_true", help="make the CUDA backend on cuda:0 the default device"
    )
    group = parser.getgroup("tilewright", "the split-K profiler's tests, as in CK")
    group.addoption(
        "--param-mask",
        "--param_mask",
        type=lambda text: int(text, 0),
        default=0xFFFF,
        help="bit i enables entry i of the split-K counts 1, 2, 3, 5, 8",
    )
    group.addoption(
        "--instance-index",
        "--instance_index",
        type=int,
        help="run only the i-th of all the kernels that support a case, or with -1 every one",
    )
