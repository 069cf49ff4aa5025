"""Format 1 of the store and of its exports, as literals, because users have such files."""

import contextlib
import json
import sqlite3

import attrs
import numpy as np
import pytest

import tilewright as tw
from tilewright.selection.entries import Entry
from tilewright.selection.requests import resolve_problem

FIELDS = {
    "device": "a device",
    "driver": "a driver",
    "problem": "gemm m=64 n=48 k=32 dtype=fp32 strides=32,1/48,1/48,1",
    "kernel": "GPU_Reference_Gemm_fp32_RowMajor_RowMajor_RowMajor+2",
    "source": "0" * 64,
    "seconds": 0.25,
    "budget": 10.0,
    "date": "2026-01-31",
}
TABLE = """CREATE TABLE results (
    device TEXT, driver TEXT, problem TEXT, kernel TEXT, source TEXT,
    seconds REAL, budget REAL, date TEXT,
    PRIMARY KEY (problem, device, driver)
)"""


def test_a_store_of_format_1_is_read_and_written_unchanged(store):
    file = store.path.with_name("tuning-v1.sqlite3")
    file.parent.mkdir()
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute(TABLE)
        database.execute("PRAGMA user_version = 1")
        database.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [*FIELDS.values()])
        (entry,) = store.find_entries(resolve_problem("gemm 64x48x32"))
        assert attrs.asdict(entry) == FIELDS
        store.add([attrs.evolve(entry, seconds=0.125)])
        rows = database.execute("SELECT * FROM results").fetchall()
    assert rows == [tuple((FIELDS | {"seconds": 0.125}).values())]


def test_an_export_of_format_1_is_read_and_written_unchanged(store, tmp_path):
    document = {"format": "tilewright-tuning", "version": 1, "entries": [FIELDS]}
    (tmp_path / "in.json").write_text(json.dumps(document))
    store.import_from(tmp_path / "in.json")
    assert store.entries() == [Entry(**FIELDS)]
    store.export_to(tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == document


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (
            "gemm 4x5x6 batch=2x3 layout=crc dtype=fp8,fp16 out_dtype=fp32 epilogue=add,relu "
            "split_k=2",
            "gemm m=4 n=5 k=6 batch=2x3 split_k=2 dtype=fp8,fp16 out_dtype=fp32 epilogue=add,relu "
            "strides=72,24,1,4/90,30,5,1/0,0,0,1/60,20,1,4",
        ),
        (
            "conv n=2 c=8 k=4 groups=2 size=9x7 filter=3x2 stride=2x1 padding=0:1x1 dilation=2 "
            "bf16",
            "conv n=2 c=8 k=4 size=9x7 filter=3x2 stride=2x1 padding=0:1x1 dilation=2 groups=2 "
            "dtype=bf16 strides=4,504,1,56,8/48,24,1,8,4/2,84,1,28,4",
        ),
        (
            "conv_backward_weight c=2 k=3 size=5 filter=2 layout=ncw int8",
            "conv_backward_weight n=1 c=2 k=3 size=5 filter=2 dtype=s8 "
            "strides=0,0,4,1/0,0,5,1/0,4,2,1",
        ),
    ],
    ids=["gemm", "forward", "backward weight"],
)
def test_problem_keys_are_stable(text, key):
    assert resolve_problem(text).store_key == key


def test_a_key_names_input_operations_and_an_operand_that_is_not_aligned():
    a = tw.to_device(np.ones((8, 9), np.float32))
    assert resolve_problem(tw.matmul, a[:, 1:], a, input_ops=("relu", None)).store_key == (
        "gemm m=8 n=9 k=8 dtype=fp32 input_ops=relu/passthrough strides=9,1/9,1/9,1 "
        "alignments=4/16/16"
    )
