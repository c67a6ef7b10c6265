"""Stands in for a setting of a user's layer that only training should need, and whose code is not at hand."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras import generations

_MARK = "tb-onnx-names lacks: "


def stand_in(generation: int, refusal: str) -> object:
    """It passes for a loss, a metric or a regularizer. If an output depends on it, the export ends in `refusal`."""

    def use(self: object, *args: object, **kwargs: object) -> tf.Tensor:
        # This op changes nothing, and carries a text through the trace.
        return tf.raw_ops.PreventGradient(input=tf.constant(np.nan), message=_MARK + refusal)

    methods: dict[str, Any] = dict.fromkeys(["__call__", "result", "update_state"], use)
    return type("StandIn", (generations.package(generation).regularizers.Regularizer,), methods)()


def refusal_in(op: tf.Operation) -> str | None:
    """The refusal that the op carries, if a stand-in made it."""
    message = op.get_attr("message").decode() if op.type == "PreventGradient" else ""
    return message.removeprefix(_MARK) if message.startswith(_MARK) else None
