"""Threads, forks and new processes."""

import logging
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

import tilewright as tw
from algorithms.opencl.devices import Device, resolve

from .support import assert_same, make_integers, read_output, run_python, start_python

THREADS = 6


@pytest.mark.parametrize("location", ["host", "device", "one queue", "several queues"])
def test_concurrent_threads_build_once_and_get_their_own_results(
    location, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "tilewright")
    device, barrier = Device(resolve().hardware), threading.Barrier(THREADS)
    shared_queue = cl.CommandQueue(device.context)

    def run_thread(thread_index):
        queue = shared_queue if location == "one queue" else cl.CommandQueue(device.context)
        a, b = make_integers(19, 37) + thread_index, make_integers(37, 41)
        operands = [a, b]
        if location != "host":
            transfer = (
                tw.to_device if location == "device" else lambda x, _: cl_array.to_device(queue, x)
            )
            operands = [transfer(x, device) for x in operands]
        barrier.wait()
        results = [tw.matmul(*operands, alpha=n + 2, split_k=2, device=device) for n in range(50)]
        for n, result in enumerate(results):
            assert_same(result.get() if "queue" in location else result, (n + 2) * a @ b)

    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(run_thread, range(THREADS)))
    builds = [message for message in caplog.messages if message.startswith("built ")]
    assert len(builds) == len(list((tmp_path / "programs").iterdir())) > 0


def test_threads_may_be_the_first_to_use_the_package():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(6) as threads:
            print({float(x[0, 0]) for x in threads.map(lambda _: tw.matmul(a, a), range(6))})
    """
    assert run_python(code) == "{4.0}\n"


FORK = """
    import os, sys, warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about threads.
    {before}
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        print("parent", tw.matmul(a, a)[0, 0])
    else:
        for call in {calls}:
            try:
                print("child", call()[0, 0])
            except RuntimeError as error:
                print("child", "fork" in str(error))
        sys.exit()
"""


def test_after_a_first_call_a_forked_child_gets_an_error_that_names_fork():
    before = "x = tw.to_device(a); y = tw.matmul(x, x); tw.matmul(a, a)"
    calls = "lambda: tw.matmul(a, a), lambda: tw.matmul(x, x), lambda: tw.matmul(x, x.T), y.numpy"
    assert (
        run_python(FORK.format(before=before, calls=calls)) == "child True\n" * 4 + "parent 4.0\n"
    )


def test_a_fork_before_the_first_call_works():
    code = FORK.format(before="tw.matmul", calls="[lambda: tw.matmul(a, a)]")
    assert run_python(code) == "child 4.0\nparent 4.0\n"


def test_spawned_process_accepts_a_pickled_device():
    a = np.ones((4, 4), np.float32)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(tw.matmul, a, a, device=resolve()).result(), a @ a)


FORKSERVER_SCRIPT = """
import multiprocessing
import numpy as np, tilewright as tw

DEVICE = tw.devices()[0]

def square(a):
    return tw.matmul(a, a, device=DEVICE)[0, 0]

if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.apply(square, [np.ones((4, 4), np.float32)]))
"""


def test_a_forkserver_worker_works_after_a_module_level_device_query(tmp_path):
    (script := tmp_path / "main.py").write_text(FORKSERVER_SCRIPT)
    assert subprocess.check_output([sys.executable, script], timeout=300) == b"4.0\n"


@pytest.mark.toolchain
@pytest.mark.parametrize("is_restricted", [False, True])
def test_pocl_s_threads_are_pinned_inside_the_cpu_mask(is_restricted):
    cpus = sorted(os.sched_getaffinity(0))[-1 if is_restricted else 0 :]
    code = f"""
        import os
        from algorithms.opencl.devices import resolve
        os.sched_setaffinity(0, {cpus})
        existing_threads = set(os.listdir("/proc/self/task"))
        resolve("pocl").queue.finish()
        threads = set(os.listdir("/proc/self/task")) - existing_threads
        print(sorted({{tuple(os.sched_getaffinity(int(thread))) for thread in threads}}))
    """
    assert run_python(code, RUSTICL_ENABLE="") == f"{[(cpu,) for cpu in cpus]}\n"


def test_two_processes_build_the_same_kernel_without_warnings(tmp_path):
    code = "assert (tw.matmul(a, a) == 4).all()"
    processes = [start_python(code, TILEWRIGHT_CACHE_DIR=tmp_path) for _ in range(2)]
    assert list(map(read_output, processes)) == ["", ""]
    # Every name is a SHA-256 digest, so no temporary file remains.
    assert {len(path.name) for path in (tmp_path / "programs").iterdir()} == {64}


def test_a_first_call_imports_nothing_slow_that_it_does_not_need():
    code = """
        import sys
        tw.matmul(a, a)
        print([name for name in ("ml_dtypes", "pyopencl.array", "torch") if name in sys.modules])
    """
    assert run_python(code) == "[]\n"


def test_call_succeeds_with_an_unwritable_cache_home(tmp_path):
    (home := tmp_path / "file").touch()
    # PoCL offers no device unless it has a cache of its own.
    environment = {"XDG_CACHE_HOME": home, "POCL_CACHE_DIR": tmp_path}
    assert "4.0" in run_python("print(tw.matmul(a, a)[0, 0])", **environment)


def test_without_a_runtime_the_error_says_what_to_install():
    code = """
        import pyopencl
        pyopencl.get_platforms = list
        try:
            tw.matmul(a, a)
        except RuntimeError as error:
            print(error)
    """
    assert "apt install pocl-opencl-icd" in run_python(code)
