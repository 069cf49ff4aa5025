"""`index_inputs` and `make_test_inputs`, on a template that gathers the rows of a table."""

import numpy as np
import pytest

import tilewright as tw
from algorithms import KernelTemplate, Tensor
from algorithms.kernel_templates.driver_verification import _make_probe_data
from concepts import FP32, FP64, I32, DataType, Packed1D, Relu, RowMajor
from tilewright.testing import check_template
from tilewright.verification.scratch import ScratchOperands

from .samples import Tile

SOURCE = """
kernel void gather_rows(input rows, input table, output y) {
    const index_t i = get_global_id(0), j = get_global_id(1);
    y_store(i, j, table_load(rows_load(i), j));
}"""
ROWS = np.array([4, 0, 999, 4, 17, 2, 3], np.int32)
TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)


class GatherRows[T: DataType](KernelTemplate[Tile]):
    source_text = SOURCE
    index_inputs = ("rows",)

    def run(self, rows: Tensor[I32, Packed1D], table: Tensor[T, RowMajor]) -> Tensor[T, RowMajor]:
        y = self.empty(Tensor[T, RowMajor], (*rows.shape, table.shape[1]))
        self.launch("gather_rows", y.shape, (1, 1), rows=rows, table=table, y=y)
        return y

    @staticmethod
    def compute_reference(rows, table):
        return table[rows]

    @staticmethod
    def make_test_inputs(rows, table):
        return {"rows": np.random.default_rng(0).integers(len(table), size=rows.shape)}


gather_rows = tw.make_array_function(GatherRows)


def define_variant(**members):
    class GatherVariant(GatherRows[FP32]):
        vars().update(members)

    return tw.make_array_function(GatherVariant)


def test_an_index_input_does_not_make_real_a_double():
    assert np.array_equal(gather_rows(ROWS[::-2], TABLE), TABLE[ROWS[::-2]])
    assert gather_rows.get_problem(ROWS, TABLE).accumulation_data_type is FP32
    assert gather_rows.get_problem(ROWS, TABLE.astype(np.int32)).accumulation_data_type is FP64
    assert define_variant(index_inputs=()).get_problem(ROWS, TABLE).accumulation_data_type is FP64


def test_an_index_above_the_precision_of_float_loads_exactly():
    function = define_variant(source_text=SOURCE.replace("rows_load(i)", "rows_load(i) % 1000"))
    assert np.array_equal(function(ROWS + 2_000_000_000, TABLE), TABLE[ROWS])


def test_verification_uses_the_values_of_make_test_inputs():
    assert check_template(gather_rows, ROWS, TABLE)
    # This kernel is correct for the default test values, which are -1, 0 and 1.
    function = define_variant(source_text=SOURCE.replace("rows_load(i)", "rows_load(i) % 2"))
    with pytest.raises(AssertionError, match="values are wrong"):
        check_template(function, ROWS, TABLE)


def test_driver_verification_uses_the_values_of_make_test_inputs():
    rows, *_ = _make_probe_data(gather_rows.get_problem(ROWS, TABLE[:1])).buffers
    assert rows.tolist() == [0] * len(ROWS)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"index_inputs": ("table",)}, r"which are \('rows',\); got \('table',\)"),
        ({"index_inputs": "rows"}, "index_inputs must be a tuple"),
        ({"make_test_inputs": lambda rows: {}}, "make_test_inputs must take run's parameters"),
        ({"make_test_inputs": lambda **_: {"row": 0}}, "'row'; the call's tensors are rows, table"),
        ({"make_test_inputs": lambda **_: {"rows": [0]}}, r"\(1,\) for rows, expected \(7,\)"),
    ],
)
def test_an_invalid_member_raises_type_error(members, message):
    with pytest.raises(TypeError, match=message):
        check_template(define_variant(**members), ROWS, TABLE)


def test_an_index_input_has_no_vector_load():
    function = define_variant(source_text=SOURCE.replace("rows_load(i)", "rows_loadv(i, 0)"))
    with pytest.raises(TypeError, match="rows is in index_inputs, so it has no rows_loadv"):
        function(ROWS, TABLE)


def test_an_index_input_takes_no_input_operation():
    with pytest.raises(ValueError, match="input_ops must be None for the index input rows"):
        gather_rows(ROWS, TABLE, input_ops=(Relu, None))


def test_timing_without_verification_uses_the_values_of_make_test_inputs():
    problem = tw.make_array_function(GatherRows).get_problem(ROWS, TABLE)
    rows = ScratchOperands(problem, max_outputs=0).arrays[0].numpy()
    assert rows.min() >= 0
    assert rows.max() > 1
