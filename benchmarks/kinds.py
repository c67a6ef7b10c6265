"""One small and one large network, stored in each way that runs hold them."""

from pathlib import Path

from benchmarks import measures
from benchmarks.harness import fresh, table

_NETWORKS = ("MobileNetV3Small", "ResNet101")


def kinds(folder: Path) -> None:
    seconds: dict[str, list[float]] = {}
    for network in _NETWORKS:
        for store in (_store_keras3, _store_keras2, _store_v1):
            for kind, source in fresh(store, network, folder / network).items():
                seconds.setdefault(kind, []).append(fresh(measures.ours, source, folder / "kind.onnx", False).seconds)
    table(
        "Each kind of source, unverified, in seconds",
        ["source", *_NETWORKS],
        [[kind, *row] for kind, row in seconds.items()],
    )


def _store_keras3(network: str, folder: Path) -> dict[str, Path]:
    import keras

    import tb_onnx_names

    model = getattr(keras.applications, network)(weights=None, input_shape=(224, 224, 3))
    keras.callbacks.TensorBoard(str(folder / "run")).set_model(model)
    model.save_weights(folder / "run" / "model.weights.h5")
    model.save(folder / "model.keras")
    model.export(str(folder / "saved"), verbose=False)
    tb_onnx_names.log_model(model, folder / "logged", step=1)
    return {
        "`.keras`": folder / "model.keras",
        "logged JSON and `.weights.h5`": folder / "run",
        "SavedModel of Keras 3": folder / "saved",
        "`log_model`": folder / "logged",
    }


def _store_keras2(network: str, folder: Path) -> dict[str, Path]:
    import tf_keras

    model = getattr(tf_keras.applications, network)(weights=None, input_shape=(224, 224, 3))
    model.save(folder / "model.h5")
    model.save(folder / "saved2")
    return {"Keras 2 `.h5`": folder / "model.h5", "SavedModel of Keras 2": folder / "saved2"}


def _store_v1(network: str, folder: Path) -> dict[str, Path]:
    import tensorflow.compat.v1 as tf
    import tf_keras

    tf.disable_eager_execution()
    model = getattr(tf_keras.applications, network)(weights=None, input_shape=(224, 224, 3))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(folder / "v1" / "model.ckpt"), write_meta_graph=False)
        tf.summary.FileWriter(str(folder / "v1"), session.graph).close()
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [model.output.op.name])
    (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
    return {"1.x graph and checkpoint": folder / "v1", "frozen `.pb`": folder / "frozen.pb"}
