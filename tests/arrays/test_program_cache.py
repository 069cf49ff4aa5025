"""The program cache: any corruption or I/O error only causes a rebuild."""

import errno
import logging
import os
import sys
import weakref

import jinja2
import numpy as np
import pyopencl as cl
import pytest

import tilewright as tw
from algorithms.opencl import drivers, program_lifetime, program_memory, programs
from algorithms.opencl.devices import Device, resolve
from algorithms.opencl.template_cache import create_template_cache
from algorithms.runtime import binary_cache
from algorithms.runtime.arrays import empty
from concepts import I32, ElementwiseOperation

from .support import assert_same, make_integers


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "programs"


@pytest.fixture
def run_kernel(caplog):
    """A function that runs a kernel on a new `Device`, and returns whether it had to be built."""
    caplog.set_level(logging.INFO, "tilewright")

    def run(number=7):
        caplog.clear()
        result = empty([1], I32, device := Device(resolve().hardware))
        source = f"kernel void put(global int *x) {{ *x = {number}; }}"
        kernel = programs.kernel(device, source, "put")
        kernel.set_arg(0, result.buffer)
        cl.enqueue_nd_range_kernel(device.queue, kernel, (1,), None)
        assert_same(result, [number])
        return any(message.startswith("built put") for message in caplog.messages)

    return run


def test_a_program_is_built_once_and_kept_private(run_kernel, cache_directory):
    assert (run_kernel(), run_kernel()) == (True, False)
    assert not any(
        path.stat().st_mode & 0o077
        for path in (cache_directory.parent, cache_directory, *cache_directory.iterdir())
    )


CORRUPTIONS = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "corrupt": lambda path: path.write_bytes(path.read_bytes()[:-8] + b"damaged!"),
    "writable by others": lambda path: path.chmod(0o666),
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_corrupt_entry_is_replaced(run_kernel, cache_directory, corrupt):
    run_kernel()
    corrupt(*cache_directory.iterdir())
    assert (run_kernel(), run_kernel()) == (True, False)


def test_entry_of_another_program_is_rejected(run_kernel, cache_directory):
    run_kernel(1)
    (first,) = cache_directory.iterdir()
    run_kernel(2)
    (second,) = set(cache_directory.iterdir()) - {first}
    second.replace(first)
    assert run_kernel(1)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_leaves_the_cache_empty(
    run_kernel, cache_directory, monkeypatch, code
):
    def raise_os_error(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(binary_cache.Path, "replace", raise_os_error)
    assert run_kernel()
    assert not list(cache_directory.iterdir())


def test_caching_is_skipped_if_the_directory_cannot_be_created(run_kernel, cache_directory):
    cache_directory.parent.touch()
    assert (run_kernel(), run_kernel()) == (True, True)


def test_least_recently_used_entries_are_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(binary_cache, "CACHE_LIMIT", 2500)
    for name in "ab":
        binary_cache.write_entry(name, bytes(1000))
    for path in cache_directory.iterdir():
        os.utime(path, (0, 0))
    binary_cache.read_entry("a")
    binary_cache.write_entry("c", bytes(1000))
    assert [name for name in "abc" if binary_cache.read_entry(name)] == ["a", "c"]


@pytest.mark.parametrize("limit", ["bytes", "count"])
def test_evicting_a_program_evicts_its_plans(limit, monkeypatch):
    first, second = Device(resolve().hardware), Device(resolve().hardware)
    monkeypatch.setattr(program_memory, "_sizes", type(program_memory._sizes)())
    monkeypatch.setattr(program_memory, "estimate_bytes", lambda *_: 100)
    if limit == "bytes":  # It is shared by all devices.
        monkeypatch.setattr(program_memory, "MEMORY_LIMIT", 100)
    else:
        second, first.programs.limit = first, 1
    a = make_integers(4, 4)
    tw.matmul(a, a, device=first)
    (source,), (plan,) = first.programs, (weakref.ref(x.plan) for x in first.plans.values())
    tw.matmul(a, a, activation="relu", device=second)
    assert source not in first.programs
    assert plan() is None
    assert_same(tw.matmul(a, a, device=first), a @ a)


class Misspelt(ElementwiseOperation):
    expression = "x + no_such_name"


def test_a_failed_build_shows_the_kernels_name_and_the_log():
    a, out = make_integers(4, 4), np.ones((4, 4), np.float32)
    with pytest.raises(programs.BuildError, match=r"(?s)Misspelt.* did not build.*no_such_name"):
        tw.matmul(a, a, activation=Misspelt, out=out)
    assert (out == 1).all()


@pytest.mark.parametrize(
    "corrupt", [lambda _: None, CORRUPTIONS["truncated"]], ids=["intact", "truncated"]
)
def test_template_cache_survives_corruption(tmp_path, monkeypatch, corrupt):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    cache = create_template_cache()
    cache.directory = str(tmp_path)

    def render_template(text):
        loader = jinja2.DictLoader({"sum.cl": text})
        return (
            jinja2.Environment(loader=loader, bytecode_cache=cache).get_template("sum.cl").render()
        )

    assert render_template("{{ 1 + 2 }}") == "3"
    corrupt(*tmp_path.iterdir())
    assert (render_template("{{ 1 + 2 }}"), render_template("{{ 2 + 2 }}")) == ("3", "4")


def test_a_program_is_released_only_after_its_kernels_and_between_builds():
    device, released = Device(resolve().hardware), []

    class Program(list):
        def __del__(self):
            released.append(program_lifetime._lock.locked())

    kernel = programs.kernel(device, "kernel void first() {}", "first")
    kernel.program_owner.program = Program([kernel.program_owner.program])
    device.programs.clear()
    programs.kernel(device, "kernel void second() {}", "second")
    del kernel
    assert not released
    programs.kernel(device, "kernel void third() {}", "third")
    assert released == [True]


@pytest.mark.slow
@pytest.mark.skipif(resolve().platform != drivers.INTEL_CPU, reason="others build in threads")
def test_child_processes_fill_the_binary_cache_and_a_bad_source_is_left_to_the_caller():
    device = resolve()
    sources = [f"kernel void prebuilt{index}() {{}}" for index in range(7)]
    bad_source = "kernel void invalid() { this is not OpenCL C }"
    device.prebuild_programs([*sources, bad_source], process_limit=2)
    assert all(programs.is_built(device, source) for source in sources)
    assert not any(source in device.programs for source in sources)
    assert not programs.is_built(device, bad_source)
