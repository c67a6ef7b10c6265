"""Conversions that make an export really differ, or really take long. Only the tab's worker imports them."""

import os
import time

from tb_onnx_names.options import Step
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("BesselI0e")
def wrongly(b, op, x):
    return b.Exp(b.Neg(b.Abs(x)))


@lowers("BesselI1e")
def slowly(b, op, x):
    """The result is right at zero."""
    wait_at_the_gate()
    return b.Mul(x, 0.5)


def wait_at_the_gate():
    while os.path.exists(os.environ.get("GATE", "")):
        time.sleep(0.05)


def held_after_the_first(stage, done, total, step_of=Step.of):
    """A stage that counts its steps waits before its second."""
    if done > 0:
        wait_at_the_gate()
    return step_of(stage, done, total)


Step.of = held_after_the_first
