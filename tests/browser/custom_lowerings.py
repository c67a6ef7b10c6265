"""Conversions that make an export really differ, or really take long. Only the tab's worker imports them."""

import os
import time

from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("BesselI0e")
def wrongly(b, op, x):
    return b.Exp(b.Neg(b.Abs(x)))


@lowers("BesselI1e")
def slowly(b, op, x):
    """Waits for as long as the file `$GATE` exists. The result is right at zero."""
    while os.path.exists(os.environ["GATE"]):
        time.sleep(0.05)
    return b.Mul(x, 0.5)
