"""A log folder with a run of every kind that the tab shows."""

from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
from keras import layers

from tb_onnx_names.backend.importing import import_model
from tests.browser.custom_layers import Bessel, Gate, Zeta
from tests.support.networks import chain, normal, shake
from tests.support.run_folders import graph_event, log_events

IMPORTS = [
    f"--onnx_names_import={Path(__file__).with_name(name)}" for name in ("custom_layers.py", "custom_lowerings.py")
]
ODD_LAYERS = ["<img src=x onerror=alert(1)>", 'it\'s "so" &amp; \\', "two  spaces", "слой 層", "=SUM(A1)", "__proto__"]
ODD_INPUT = "<b>вход"
ODD_RUN = "odd <i> & 'é' #1 100%/train"


def write_all(logs):
    keras.utils.set_random_seed(0)
    log_events(logs / "a run of scalars")
    _fit(_cnn(), logs / "cnn run")
    log(differing(), logs / "differs")
    log(_stack(Zeta(name="zeta")), logs / "refused")
    log(_stack(Gate(name="gate")), logs / "gated")
    log(_stack(layers.ReLU(name="relu")), logs / "no weights", files=())
    log(_stack(layers.ReLU(name="relu")), logs / "two models", files=("best.keras", "last.keras"))
    log(_stack(layers.Lambda(lambda x: x * 2, name="double")), logs / "needs trust")
    log(_flat(), logs / "flat")
    log(_tangled(), logs / "tangled")
    log(_unnamed(), logs / "unnamed")
    log(_odd(), (logs / ODD_RUN).parent)
    log_events(logs / "pytorch", graph_event(("input/x", "IO Node"), ("Net/Linear[fc]/7", "aten::linear", "input/x")))
    _signatures(logs / "signatures")
    _long_graph(logs / "long")
    _imported(logs / "imported")


def log(model, folder, files=("model.keras",)):
    """What the stock callbacks leave, without the time that training takes."""
    callback = keras.callbacks.TensorBoard(str(folder))
    callback.set_model(model)
    callback.on_train_end()
    for name in files:
        model.save(folder / name)


def differing():
    return _stack(Bessel(name="bessel"))


def _cnn():
    block = keras.Sequential(
        [
            layers.Conv2D(4, 3, padding="same", name="conv"),
            layers.BatchNormalization(name="bn"),
            layers.ReLU(name="relu"),
        ],
        name="block",
    )
    image = keras.Input((None, None, 3), name="image")
    x = layers.GlobalAveragePooling2D(name="pool")(layers.Dropout(0.5, name="drop")(block(image)))
    return shake(keras.Model(image, layers.Dense(2, name="logits")(x), name="classifier"))


def _fit(model, folder):
    model.compile("sgd", "mse")
    checkpoints = keras.callbacks.ModelCheckpoint(str(folder / "epoch-{epoch}.keras"))
    callbacks = [keras.callbacks.TensorBoard(str(folder)), checkpoints]
    model.fit(normal(8, 6, 6, 3), normal(8, 2), epochs=2, callbacks=callbacks, verbose=0)


def _stack(middle):
    def dense(name):
        return layers.Dense(4, activation="tanh", name=name)

    inner = keras.Sequential([dense("expand"), middle, dense("project")], name="mixer")
    return chain((4,), dense("embed"), dense("hidden"), inner, dense("summary"), layers.Dense(2, name="scores"))


def _flat():
    """Like a model of keras.applications: many layers with long names, in no scope. Not every batch norm is fused."""
    x = image = keras.Input((4, 4, 2), name="picture")
    x = layers.BatchNormalization(name="stem_BN")(x)
    for number in range(20):
        name = f"a_stage_with_a_name_that_is_far_too_long_for_any_row_block_{number}"
        y = layers.BatchNormalization(name=f"{name}_BN")(layers.Conv2D(2, 1, name=f"{name}_conv")(x))
        x = layers.Add(name=f"{name}_add")([x, layers.Activation("tanh", name=f"{name}_tanh")(y)])
    return keras.Model(image, x, name="flat")


def _tangled():
    inputs = [keras.Input((1,), name=f"feature_{letter}") for letter in "abcdefghijklmn"]
    shared = layers.Dense(14, name="shared")
    x = shared(layers.Dense(14, name="between")(shared(layers.Concatenate(name="join")(inputs))))
    return keras.Model(inputs, layers.Dense(1, name="score")(layers.Dropout(0.5, name="drop")(x)), name="tangled")


def _unnamed():
    keras.backend.clear_session()
    return keras.Sequential([keras.Input((4,)), layers.Dense(3), layers.Dense(3, name="named"), layers.Dense(2)])


def _odd():
    x = inputs = keras.Input((3,), name=ODD_INPUT)
    for name in ODD_LAYERS:
        x = layers.Dense(3, name=name)(x)
    return shake(keras.Model(inputs, x, name="<script>net"))


def _signatures(folder):
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0], name="scale")

    def signature(scope, key):
        @tf.function(input_signature=[tf.TensorSpec((None, 2), name="x")])
        def serve(x):
            with tf.name_scope(scope):
                return {key: x * module.scale}

        return serve

    signatures = {"serving_default": signature("classify", "label"), "embed": signature("encode", "vector")}
    tf.saved_model.save(module, str(folder / "export"), signatures)
    log_events(folder)


def _long_graph(folder):
    """Far more rows than fit, under the names `step`, `step_1`, … that TensorFlow makes of one."""
    with tf.Graph().as_default() as graph:
        x = tf.cos(tf.compat.v1.placeholder(tf.float32, (None, 2), name="x"))
        for _ in range(120):
            with tf.name_scope("step"):
                x = tf.sin(x)
        tf.tanh(x, name="y")
    log_events(folder, tf.compat.v1.Event(wall_time=1, graph_def=graph.as_graph_def().SerializeToString()))


def _imported(folder):
    helper = onnx.helper
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], name="encoder/MatMul"),
        helper.make_node("Relu", ["h"], ["y"], name="head/Relu"),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 2]) for name in "xy")
    graph = helper.make_graph(nodes, "net", [x], [y], [onnx.numpy_helper.from_array(np.eye(2, dtype="float32"), "w")])
    folder.mkdir()
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), folder / "net.onnx")
    import_model(folder / "net.onnx", None, folder)
