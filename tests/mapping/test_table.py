import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.mapping.table import to_csv
from tests.support.mappings import mapping, op


def rows(of):
    return list(csv.reader(io.StringIO(to_csv(of).decode("utf-8-sig"), newline="")))


def test_there_is_a_row_for_each_pair_and_for_each_op_without_a_node():
    ops = [
        op("dense/MatMul", nodes=["dense/Reshape", "dense/Gemm"], fate="converted"),
        op("bn/mul", "Mul", ["dense/Gemm"], fate="fused"),
        op("层/Identity", "Identity", fate="removed"),
    ]
    assert rows(mapping(ops)) == [
        ["scope", "op", "op_type", "fate", "node", "node_type", "node_scope"],
        ["dense", "dense/MatMul", "MatMul", "converted", "dense/Reshape", "Reshape", "dense"],
        ["dense", "dense/MatMul", "MatMul", "converted", "dense/Gemm", "Gemm", "dense"],
        ["bn", "bn/mul", "Mul", "fused", "dense/Gemm", "Gemm", "dense"],
        ["层", "层/Identity", "Identity", "removed", "", "", ""],
    ]


@given(st.text('=+-@＝ \t\r\n\u200b",;a1/', min_size=1))
def test_no_cell_can_be_taken_for_a_formula(name):
    _, row = rows(mapping([op(name, name, [name])]))
    assert row[1] in (name, f"'{name}")
    assert not any(cell.lstrip(" \t\r\n\u200b").startswith(tuple("=+-@＝")) for cell in row)
