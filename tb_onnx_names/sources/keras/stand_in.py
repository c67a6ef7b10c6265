"""Stands in for code that is missing or in doubt. The export is refused only if an output depends on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras import generations

_MARK = "tb-onnx-names lacks: "


def stand_in(generation: int, refusal: str) -> object:
    """For a setting of a user's layer that only training should need: a loss, a metric or a regularizer."""

    def use(self: object, *args: object, **kwargs: object) -> tf.Tensor:
        return _marked(tf.constant(np.nan), refusal)

    methods: dict[str, Any] = dict.fromkeys(["__call__", "result", "update_state"], use)
    return type("StandIn", (generations.package(generation).regularizers.Regularizer,), methods)()


def activation_stand_in(refusal: str) -> Callable[..., tf.Tensor]:
    def in_doubt(x: tf.Tensor, *args: object, **kwargs: object) -> tf.Tensor:
        return _marked(x, refusal)

    return in_doubt


def _marked(x: tf.Tensor, refusal: str) -> tf.Tensor:
    """This op changes nothing, and carries a text through the trace."""
    return tf.raw_ops.PreventGradient(input=x, message=_MARK + refusal)


def refusal_in(op: tf.Operation) -> str | None:
    """The refusal that the op carries, if a stand-in made it."""
    message = op.get_attr("message").decode() if op.type == "PreventGradient" else ""
    return message.removeprefix(_MARK) if message.startswith(_MARK) else None
