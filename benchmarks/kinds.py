"""One small and one large network, stored in each way that runs hold them."""

from pathlib import Path

from benchmarks import measures
from benchmarks.harness import fresh, table

_NETWORKS = ("MobileNetV3Small", "ResNet101")
_KINDS = {
    "`.keras`": "model.keras",
    "logged JSON and `.weights.h5`": "run",
    "`log_model`": "logged",
    "SavedModel of Keras 3": "saved",
    "Keras 2 `.h5`": "model.h5",
    "SavedModel of Keras 2": "saved2",
    "1.x graph and checkpoint": "v1",
    "frozen `.pb`": "frozen.pb",
}


def kinds(folder: Path) -> None:
    for network in _NETWORKS:
        if not (folder / network).exists():
            for store in (_store_keras3, _store_keras2, _store_v1):
                fresh(store, network, folder / network)

    def row(kind: str) -> list[object]:
        sources = [folder / network / _KINDS[kind] for network in _NETWORKS]
        return [kind, *(fresh(measures.ours, source, folder / "kind.onnx", False).seconds for source in sources)]

    table("Each kind of source, unverified, in seconds", ["source", *_NETWORKS], map(row, _KINDS))


def _store_keras3(network: str, folder: Path) -> None:
    import keras

    import tb_onnx_names

    model = getattr(keras.applications, network)(weights=None, input_shape=(224, 224, 3))
    keras.callbacks.TensorBoard(str(folder / "run")).set_model(model)
    model.save_weights(folder / "run" / "model.weights.h5")
    model.save(folder / "model.keras")
    model.export(str(folder / "saved"), verbose=False)
    tb_onnx_names.log_model(model, folder / "logged", step=1)


def _store_keras2(network: str, folder: Path) -> None:
    import tf_keras

    model = getattr(tf_keras.applications, network)(weights=None, input_shape=(224, 224, 3))
    model.save(folder / "model.h5")
    model.save(folder / "saved2")


def _store_v1(network: str, folder: Path) -> None:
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
