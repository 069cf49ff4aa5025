"""A template's problems as text, in sweeps and in the store."""

import math
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from concepts import FP16, Add, Clamp, chain
from tilewright.problems.commands import parse_problem
from tilewright.problems.logs import parse_log
from tilewright.problems.store_keys import parse_problem_key
from tilewright.selection.staleness import find_stale_entries

from .samples import axpy, sum_and_max

X = np.ones((6, 8), np.float32)
EXAMPLE = Path(__file__).parents[2] / "examples" / "own_kernel.py"
CALLS = {
    "absent tensor": (axpy, [X], {}),
    "two types": (axpy, [X, X[0].astype(np.float16)], {}),
    "rank 0": (axpy, [X[0, 0, ...], X[0, 0, ...]], {}),
    "transposed": (axpy, [X.T, X.T], {}),
    "reversed and unaligned": (axpy, [tw.to_device, X], {}),
    "fused": (
        axpy,
        [X],
        {
            "epilogue": (chain(Add(), Add(), Clamp()), X[:, :1], X[0].astype(np.float16)),
            "input_ops": ("relu", None),
            "out_dtype": FP16,
        },
    ),
    "strided output": (axpy, [X[:, :4]], {"out": X.copy()[:, ::2]}),
    "two outputs": (sum_and_max, [X[0]], {"part_count": 3}),
    **{
        f"setting {value!r}": (sum_and_max, [X[0]], {"is_mean": value})
        for value in [None, 1.0, -math.inf, math.nan, "inf", "a 'b'\t=#|", (), (1,), ((1, "é"), 2)]
    },
}


@pytest.mark.parametrize(("function", "arrays", "keywords"), CALLS.values(), ids=CALLS)
def test_the_text_and_the_key_parse_back(function, arrays, keywords):
    if arrays[0] is tw.to_device:
        arrays = [tw.to_device(X)[::-1, 1:]]
    problem = attrs.evolve(function.get_problem(*arrays, **keywords), device=None)
    assert parse_problem(problem.format_text()) == problem
    assert parse_problem_key(problem.store_key) == problem
    assert [job.problem for job in parse_log([f"{problem.format_text()} # a comment"]).jobs] == [
        problem
    ]


def test_omitted_values_take_their_defaults():
    assert tw.explain("SumAndMax x=8") == tw.explain(sum_and_max, X[0])
    assert parse_problem("Axpy x=6x8 y=8 fp16").format_text() == "Axpy x=6x8 y=8 dtype=fp16,fp16"
    assert parse_problem("Axpy x=3").scalars == (1,)
    assert parse_problem("Axpy x=3 alpha=0.5").scalars == (0.5,)
    biased = axpy.get_problem(X, epilogue=(Add, X[0]))
    assert parse_problem("Axpy x=6x8 epilogue=add").store_key == biased.store_key
    for text, value in ("3x4", (3, 4)), ("mean", "mean"), ("[1,2]", (1, 2)):
        assert dict(parse_problem(f"SumAndMax x=8 is_mean={text}").settings)["is_mean"] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Axpy", "Axpy needs x="),
        ("Axpy x=3 alpah=2", "did you mean alpha"),
        ("Axpy x=3 x=4", "x is specified twice"),
        ("Axpy x=3xa", "x must be an integer"),
        ("Axpy x=3 y=4", "does not broadcast"),
        ("Axpy x=3 alpha=big", "alpha must be a real number"),
        ("Axpy x=3 dtype=fp16,fp16,fp16", "dtype must have 2 types"),
        ("Axpy x=3 input_ops=relu", "input_ops must have 2 operations"),
        ("Axpy x=3 strides=1", "strides must have 2 operands"),
        ("Axpy x=3 strides=1,1/1", "expected 1 integers for operand 1"),
        ("Axpy x=3 alignments=3/16", "alignments must divide 16"),
        ("SumAndMax x=3x4", "x: .* has the axes L"),
        ("SumAndMax x=3 part_count=99", "at most 64 parts"),
        ("SumAndMax x=3 part_count=print(1)", "part_count must be a Python literal"),
        ("SumAndMax x=3 part_count=" + "(" * 4000, "part_count must be a Python literal"),
        ("SumAndMax x=3 part_count={1}", "part_count must be None, a number"),
        ("Unknown x=3", "once that template is imported"),
    ],
    ids=lambda text: text[:40],
)
def test_invalid_text_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_problem(text)


def test_results_are_exported_and_retuned_when_stale(store, tmp_path):
    (outcome,) = tw.sweep(["Axpy x=6x8 y=8"], seconds=0.01)
    assert find_stale_entries(store.entries()) == {}
    store.export_to(tmp_path / "export.json")
    assert store.clear() == store.import_from(tmp_path / "export.json") == 1
    assert tw.explain(axpy, X, X[0]).reason.startswith("tuned")

    unknown = attrs.evolve(outcome.entry, problem=outcome.entry.problem.replace("Axpy", "Other"))
    store.add([attrs.evolve(outcome.entry, source="0"), unknown])
    assert [bool(outcome) for outcome in tw.retune_stale(0.01)] == [True]
    ((entry, reason),) = find_stale_entries(store.entries()).items()
    assert entry == unknown
    assert "if it is a template, import its module" in reason


def test_a_process_pool_tunes_a_template_and_survives_one_that_it_cannot_import(monkeypatch):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (known,) = tw.sweep(["Axpy x=6x8"], 0.01, executor=pool)
        family = known.problem.signature.template.builder
        monkeypatch.setattr(type(family), "name", "Unimportable")
        unknown, gemm = tw.sweep([known.problem, "gemm 4x4x4"], 0.01, executor=pool, again=True)
    assert known.tuning.kernel.family is family
    assert "cannot import the template Unimportable" in unknown.error
    assert gemm


SWEEP = """
    import concurrent.futures, multiprocessing, sys
    if sys.argv[1] == "dask":
        import distributed
        cluster = distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        executor = distributed.Client(cluster).get_executor()
    else:
        executor = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    (outcome,) = tw.sweep(["RmsNorm x=4x8 weight=8"], 0.01, executor=executor)
    assert outcome, outcome.error
    assert outcome.tuning.kernel.family is outcome.problem.signature.template.builder
    assert tw.explain("RmsNorm x=4x8 weight=8").reason.startswith("tuned")
"""
LOAD_BY_PATH = f"""
import importlib.util, sys
import tilewright as tw
if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("by_path", {str(EXAMPLE)!r})
    sys.modules["by_path"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["by_path"])
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("executor", ["pool", "dask"])
@pytest.mark.parametrize("origin", ["__main__", "path"])
def test_workers_find_a_template_that_has_no_importable_module(
    origin, executor, tmp_path, monkeypatch
):
    if executor == "dask":
        pytest.importorskip("distributed")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    definition = EXAMPLE.read_text().replace(
        "rms_norm.cl", EXAMPLE.with_name("rms_norm.cl").as_posix()
    )
    definition = definition.partition("    random =")[0]
    script = tmp_path / "script.py"
    script.write_text((LOAD_BY_PATH if origin == "path" else definition) + SWEEP)
    process = subprocess.run([sys.executable, script, executor], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
