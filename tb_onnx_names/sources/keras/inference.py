"""Why an op of a trace is no part of inference. A reason counts only if the op is still there after the cut."""

import re
from collections.abc import Collection

import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.tracer import Frame, Tracer
from tb_onnx_names.sources.keras.stand_in import refusal_in

_RANDOM = re.compile("Random|TruncatedNormal|Multinomial")


class Refusals:
    def __init__(self, tracer: Tracer, missing_tables: Collection[str]) -> None:
        self._tracer = tracer
        self._missing_tables = missing_tables
        self._written = {
            tensor.op: variable for key, (variable, tensor) in tracer.reads.items() if key in tracer.written
        }

    def reason_for(self, op: tf.Operation) -> str | None:
        if refusal := refusal_in(op):
            return refusal
        frame = self._tracer.frames.get(op, Frame())
        draws = _RANDOM.search(op.type)
        if op in self._tracer.trains or (draws and (frame.is_training_graph or _augments(frame.layer))):
            return _in_training(frame)
        if (variable := self._written.get(op)) is not None:
            return (
                f"Layer '{frame.scope}' changes its variable '{variable.name}' at every call, and an ONNX model "
                "keeps no state. Change it only when `training` is true, or pass that value in and out."
            )
        if self._missing_tables and op.type.startswith("LookupTableFind") and self._may_miss_its_table(op):
            return (
                f"Layer '{frame.scope}' has no vocabulary. Files that hold only weights leave out what adapt() "
                "learned: save the whole model as a .keras file, or log it with tb_onnx_names.log_model."
            )
        return None

    def _may_miss_its_table(self, op: tf.Operation) -> bool:
        """In a loop or a branch, a handle has another name."""
        return op.graph is not self._tracer.graph or op.inputs[0].name in self._missing_tables


def _in_training(frame: Frame) -> str:
    where = frame.path or frame.scope
    culprit = f"Layer '{where}'" if where else "The model"
    remedy = "Call it without training=True"
    if not frame.is_training_graph and frame.arguments.get("training") is None:
        remedy = "It takes training=True from a layer around it or, in Keras 3, before it. Call it with training=False"
    return (
        f"{culprit} is forced into training mode, and an ONNX file computes inference. {remedy}, or cut the graph "
        "with --input or --output."
    )


def _augments(layer: Layer | None) -> bool:
    """Whether it is one of Keras's preprocessing layers, which draw only to augment the data of training."""
    return any(generations.is_builtin(base) and ".preprocessing." in base.__module__ for base in type(layer).__mro__)
