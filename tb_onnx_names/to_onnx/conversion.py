"""From a Program to a named ONNX graph. No weight is read, so the result serves every checkpoint of the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tb_onnx_names.errors import ExportError, UnsupportedOpsError
from tb_onnx_names.options import OLDEST_OPSET, Options, Progress
from tb_onnx_names.program.program import Loaded, Op, Program, Tensor
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.to_onnx import lowering, naming, passes
from tb_onnx_names.to_onnx.describe import describe
from tb_onnx_names.to_onnx.ir.draft import Held
from tb_onnx_names.to_onnx.load_check import check_loads
from tb_onnx_names.to_onnx.lowering.dtypes import is_plain
from tb_onnx_names.to_onnx.lowering.kernels import newest_opset
from tb_onnx_names.to_onnx.lowering.refusal import needing_extensions, refusal


@dataclass(frozen=True)
class Conversion:
    program: Program
    scopes: Mapping[str, tuple[Tensor, ...]]
    named: naming.Named

    @property
    def holders(self) -> Mapping[str, Held]:
        return self.named.holders


def check_opset(opset: int) -> None:
    if opset > newest_opset():
        raise ExportError(
            f"ONNX Runtime does not run opset {opset}. Choose one from {OLDEST_OPSET} to {newest_opset()}."
        )


def convert(loaded: Loaded, options: Options, progress: Progress) -> Conversion:
    progress("convert")
    program = _with_checked_ports(loaded.program)
    scopes = scope_outputs(program)
    kept = [] if options.optimize else [tensor.name for tensors in scopes.values() for tensor in tensors]
    draft = lowering.lower(program, options.opset, frozenset(kept))
    reasons = {} if options.extensions else needing_extensions(draft)
    reasons |= lowering.unsupported(draft)
    if reasons:
        mapping = describe(program, scopes, loaded.source)
        for op in mapping["ops"]:
            if op["name"] in reasons:
                op["unsupported"] = reasons[op["name"]]
        raise UnsupportedOpsError(refusal(program, scopes, reasons), mapping)

    progress("optimize")
    passes.optimize(draft)
    named = naming.name(draft, program, scopes)
    check_loads(named.skeleton)
    return Conversion(program, scopes, named)


def _with_checked_ports(program: Program) -> Program:
    """Adds an Identity op for each output that is an input, since every node stands for an op."""
    for port in (*program.inputs, *program.outputs):
        if not is_plain(port.tensor.dtype):
            raise ExportError(
                f"'{port.name}' is of type {port.tensor.dtype.name}, which ONNX Runtime cannot take or return. "
                "Use real tensors for its parts, or cut the model with --input or --output."
            )
    inputs = {port.tensor.name for port in program.inputs}
    ops, outputs = list(program.ops), []
    for port in program.outputs:
        if port.tensor.name in inputs:
            tensor = port.tensor._replace(name=f"{port.name} (copy):0")
            ops.append(Op(f"{port.name} (copy)", "Identity", "", (port.tensor.name,), (tensor,)))
            port = replace(port, tensor=tensor)
        outputs.append(port)
    if len(ops) == len(program.ops):
        return program
    return replace(program, ops=tuple(ops), outputs=tuple(outputs))
