"""Small Keras models of both generations, with weights that are far from where they began."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names import ExportError

both_generations = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])


def scrambled(model, seed=0):
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if hasattr(weight, "assign") and tf.as_dtype(weight.dtype).is_floating:
            low = 0.5 if "variance" in weight.name else -0.7
            weight.assign(random.uniform(low, low + 1.4, weight.shape).astype("float32"))
    for layer in model._flatten_layers():
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model


def floats(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def chain(k, *layers, shape=(4,), dtype="float32", seed=0):
    """A functional model with the input `x`."""
    x = y = k.Input(shape, name="x", dtype=dtype)
    for layer in layers:
        y = layer(y)
    return scrambled(k.Model(x, y, name="net"), seed)


def dense_net(k, units=5, names=("hidden", "score"), seed=0):
    layers = [k.layers.Dense(units, "tanh", name=name) for name in names[:-1]]
    return chain(k, *layers, k.layers.Dense(2, name=names[-1]), seed=seed)


def results(model, *inputs):
    outputs = model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)
    return [
        np.asarray(tf.cast(output, "float32") if output.dtype == "bfloat16" else output)
        for output in tf.nest.flatten(outputs)
    ]


def log_json(model, run):
    """Logs what the TensorBoard callback logs of a model."""
    callbacks = keras.callbacks if isinstance(model, keras.Model) else tf_keras.callbacks
    callback = callbacks.TensorBoard(str(run))
    callback.set_model(model)
    callback.on_train_end()
    return run


def refusal(source, tmp_path, **options):
    with pytest.raises(ExportError) as caught:
        tb_onnx_names.export(source, tmp_path / "refused.onnx", **options)
    assert not list(tmp_path.glob("*refused*"))
    return str(caught.value)


def paths(mapping):
    return [scope["path"] for scope in mapping["scopes"]]
