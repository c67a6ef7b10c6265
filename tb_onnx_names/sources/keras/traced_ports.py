"""Settles the inputs and outputs of a traced Program."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import state_names
from tb_onnx_names.program.flatten import Flat
from tb_onnx_names.program.program import Op, Port, Tensor
from tb_onnx_names.sources.keras.patches.recurrent import State


def named_outputs(
    tensors: Sequence[Tensor], wanted: Sequence[str], inputs: Sequence[Port], scopes: Iterable[str]
) -> list[Port]:
    """Each has the name that is wanted for it, with a number if another port has that name."""
    taken = {port.name for port in inputs}
    # A second output of `lstm` must not take the name of a layer `lstm_1`.
    spare = Names([*wanted, *scopes, *taken])
    ports = []
    for name, tensor in zip(wanted, tensors, strict=True):
        ports.append(Port(spare.take(name) if name in taken else name, tensor))
        taken.add(name)
    return ports


def add_states(states: Sequence[State], flat: Flat, inputs: list[Port], outputs: list[Port]) -> None:
    """A stateful LSTM `memory` takes `memory/state_h` and `memory/state_c`, and gives `memory/next_state_h`..."""
    for state in states:
        for given, returned in state_names(state.path, len(state.first)):
            first, last = flat.body.inputs[len(inputs)], flat.outputs[len(outputs)]
            dims = (first.shape[0] or "batch", *first.shape[1:]) if first.shape else None
            inputs.append(Port(given, first, dims))
            outputs.append(Port(returned, last, dims))


def without_labels(
    inputs: list[Port], losses: Sequence[tf.Tensor], ops: Sequence[Op], outputs: Sequence[str]
) -> list[Port]:
    """Drops the inputs that a layer computes a loss from, and nothing else."""
    if not losses:
        return inputs
    pending, behind_losses = list(losses), set()
    while pending:
        if (tensor := pending.pop()).name not in behind_losses:
            behind_losses.add(tensor.name)
            pending += tensor.op.inputs
    unread = behind_losses.difference(outputs, *(op.inputs for op in ops))
    return [port for port in inputs if port.tensor.name not in unread]
