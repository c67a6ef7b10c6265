import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tb_onnx_names import pipeline
from tb_onnx_names.errors import ChoiceError
from tests.support.contract import assert_close, assert_exports, node_types, run_onnx, scope_values
from tests.support.graphs import data, initializers, paths, refusal

X = data(3, 4)
ROWS = tf.TensorSpec([None, 4])


def shaken(model):
    model.set_weights([np.abs(data(*w.shape, seed=i)) / 3 + 0.01 for i, w in enumerate(model.get_weights())])
    return model


def save(folder, function, *specs, **held):
    root = tf.Module()
    for name, value in held.items():
        setattr(root, name, value)
    tf.saved_model.save(root, str(folder), signatures=tf.function(function).get_concrete_function(*specs))
    return folder


def edit(folder, change):
    file = folder / "saved_model.pb"
    model = SavedModel.FromString(file.read_bytes())
    change(model.meta_graphs[0])
    file.write_bytes(model.SerializeToString())


def test_a_keras_3_export_keeps_its_layers_their_order_and_their_weights_names(tmp_path):
    right, left = keras.Input((4,), name="right"), keras.Input((4,), name="left")
    tower = keras.layers.Dense(3, "tanh", name="tower")
    joined = keras.layers.Concatenate(name="join")([tower(right), tower(left)])
    h = keras.layers.Dropout(0.5)(keras.layers.LayerNormalization(name="norm")(joined))
    outputs = [keras.layers.Dense(1, name="score")(h), keras.layers.Dense(2, name="kind")(h)]
    model = shaken(keras.Model([right, left], outputs, name="pair"))
    model.export(tmp_path / "saved", verbose=False)
    feeds = {"right": X, "left": -X}
    want = dict(zip(["score", "kind"], model([X, -X]), strict=True))
    exported, mapping = assert_exports(tmp_path / "saved", feeds, want, tmp_path)
    assert (exported.graph.name, paths(mapping)[:3]) == ("pair", ["tower", "join", "norm"])
    assert {"tower/kernel", "score/bias"} <= initializers(exported)
    assert_close(np.stack(scope_values(exported, mapping, feeds, "tower")), np.stack([tower(X), tower(-X)]))
    assert_exports(
        tmp_path / "saved",
        {"norm": data(2, 6)},
        [model.get_layer("kind")(data(2, 6))],
        tmp_path,
        inputs="norm",
        outputs="kind",
    )


def test_the_numbers_that_early_keras_3_put_on_every_scope_are_taken_off(tmp_path):
    kernels = [tf.Variable(data(4, 4, seed=i), name=f"{name}/kernel") for i, name in enumerate(["dense", "dense_1"])]

    def call(x):
        with tf.name_scope("net_1"):
            for scope, kernel in zip(["dense_1", "dense_1_2"], kernels, strict=True):
                with tf.name_scope(scope):
                    x = x @ kernel
            with tf.name_scope("squash_1"):
                return tf.tanh(x)

    folder = save(tmp_path / "saved", call, ROWS, _all_variables=kernels)
    _, mapping = assert_exports(folder, [X], {"squash": call(X)}, tmp_path)
    assert (mapping["name"], paths(mapping)) == ("net", ["dense", "dense_1", "squash"])


def test_augmentation_that_keras_3_saved_in_training_mode_is_refused_with_remedies_that_work(tmp_path):
    conv, images = keras.layers.Conv2D(1, 1, name="conv"), data(2, 2, 2, 1)
    random = [keras.layers.RandomFlip(name="flip"), keras.layers.RandomBrightness(0.5, name="light")]
    model = keras.Sequential([keras.Input((2, 2, 1)), *random, conv], name="net")
    model.export(tmp_path / "saved", verbose=False)
    message = refusal(tmp_path / "saved", tmp_path)
    assert "'net/flip' and 'net/light'" in message
    assert message.endswith("with --input net/light.")
    assert_exports(tmp_path / "saved", {"light": images}, [conv(images)], tmp_path, inputs="net/light")

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=False), [tf.TensorSpec([None, 2, 2, 1])])
    archive.write_out(str(tmp_path / "still"), verbose=False)
    assert_exports(tmp_path / "still", [images], [conv(images)], tmp_path)


def test_a_keras_3_recurrent_model(tmp_path):
    layers = [keras.layers.Embedding(9, 3, mask_zero=True, name="words"), keras.layers.LSTM(4, name="memory")]
    model = shaken(keras.Sequential([keras.Input((None,), dtype="int32", name="ids"), *layers]))
    model.export(tmp_path / "saved", verbose=False)
    ids = np.int32([[1, 5, 0], [8, 2, 3]])
    assert_exports(tmp_path / "saved", {"ids": ids}, {"memory": model(ids)}, tmp_path)


def test_a_keras_2_folder_with_tables_and_recurrent_layers(tmp_path):
    layers = tf_keras.layers
    words, image = tf_keras.Input((3,), dtype=tf.string, name="words"), tf_keras.Input((5, 5, 1), name="image")
    ids = layers.StringLookup(vocabulary=["b", "a", "é"], name="ids")(words)
    text = layers.GRU(3, name="reader")(layers.Embedding(4, 2, name="vectors")(ids))
    seen = layers.BatchNormalization(name="bn")(layers.Conv2D(2, 3, name="conv")(image))
    joined = layers.Concatenate(name="join")([text, layers.GlobalMaxPool2D(name="pool")(seen)])
    model = tf_keras.Model([words, image], [layers.Dense(1, name="z")(joined), layers.Dense(2, name="a")(joined)])
    model.get_layer("bn").moving_mean.assign([0.3, -0.2])
    model.save(tmp_path / "saved")
    feeds = {"words": np.array([["a", "é", "?"], ["b", "b", "a"]], object), "image": data(2, 5, 5, 1)}
    want = dict(zip("za", model([tf.constant(value) for value in feeds.values()]), strict=True))
    exported, mapping = assert_exports(tmp_path / "saved", feeds, want, tmp_path)
    assert set(paths(mapping)) == {layer.name for layer in model.layers} - set(feeds)
    assert "BatchNormalization" not in node_types(exported)


def test_keras_2s_layer_normalization_is_no_batch_normalization_in_training(tmp_path):
    model = shaken(tf_keras.Sequential([tf_keras.Input((4,)), tf_keras.layers.LayerNormalization()]))
    model.save(tmp_path / "saved")
    assert_exports(tmp_path / "saved", [X], [model(X)], tmp_path)


def test_signatures_are_chosen_by_name(tmp_path):
    root = tf.Module()
    root.w = tf.Variable(data(4, 2), name="w")
    signatures = {
        "encode": tf.function(lambda x: {"code": x @ root.w}).get_concrete_function(ROWS),
        "count": tf.function(lambda x, unused: {"x": tf.reduce_sum(x, 1)}).get_concrete_function(ROWS, ROWS),
    }
    tf.saved_model.save(root, str(tmp_path / "saved"), signatures)
    for options in {}, {"signature": "decode"}:
        assert "'count' and 'encode'" in refusal(tmp_path / "saved", tmp_path, **options)
    _, mapping = assert_exports(tmp_path / "saved", {"x": X}, {"code": X @ root.w}, tmp_path, signature="encode")
    assert (mapping["source"]["signature"], mapping["source"]["signatures"]) == ("encode", ["count", "encode"])
    with pytest.raises(ChoiceError) as caught:
        pipeline.preview(tmp_path / "saved")
    assert (caught.value.option, caught.value.candidates) == ("signature", ("count", "encode"))
    assert_exports(tmp_path / "saved", {"x": X, "unused": X}, {"x_1": X.sum(1)}, tmp_path, signature="count")
    tf.saved_model.save(root, str(tmp_path / "bare"))
    assert "signatures=" in refusal(tmp_path / "bare", tmp_path)


def test_variables_of_one_name_are_bound_by_their_place_in_the_checkpoint(tmp_path):
    weights = [tf.Variable(data(4, 4, seed=seed), name="w") for seed in range(3)]
    offset = tf.constant(data(200, 4))

    def call(x, index):
        for scope, w in zip("cab", weights[::-1], strict=True):
            with tf.name_scope(scope):
                x = tf.tanh(x @ w)
        return tf.switch_case(index, [lambda: x, lambda: x + offset[7], lambda: x @ weights[0]])

    folder = save(tmp_path / "saved", call, ROWS, tf.TensorSpec([], tf.int32), weights=weights)
    zero = np.array(0, np.int32)
    exported, _ = assert_exports(folder, {"x": X, "index": zero}, [call(X, tf.constant(0))], tmp_path)
    assert {"a/w", "b/w", "c/w"} <= initializers(exported)
    for index in np.int32([1, 2, 5, -1]):
        assert_close(run_onnx(exported, {"x": X, "index": np.array(index)})[0], call(X, tf.constant(index)))


def test_a_device_switch_takes_the_cpu_path(tmp_path):
    from tensorflow.python.ops.control_flow_switch_case import execute_fn_for_device

    def call(x):
        return execute_fn_for_device({"GPU": lambda: tf.math.bessel_i0(x), "CPU": lambda: x + 1}, lambda: x - 1)

    exported, _ = assert_exports(save(tmp_path / "saved", call, ROWS), [X], [X + 1], tmp_path)
    assert node_types(exported) == ["Add"]


def vocabulary_model(tmp_path):
    (tmp_path / "words.txt").write_text("cat\ndog\némeu\n", encoding="utf-8")
    whole, line = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    lines = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, whole, tf.int64, line)
    ids, sizes = (
        tf.lookup.StaticHashTable(lines, -1),
        tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0),
    )
    sizes.insert(np.int64([2, 0]), np.float32([1.5, 0.25]))
    words = tf.TensorSpec([None], tf.string)
    return save(tmp_path / "run" / "saved", lambda words: sizes.lookup(ids.lookup(words)), words, ids=ids, sizes=sizes)


def test_tables_come_from_assets_and_from_the_checkpoint(tmp_path):
    folder = vocabulary_model(tmp_path)
    (tmp_path / "words.txt").unlink()
    assert_exports(folder, [np.array(["émeu", "fox", "cat"], object)], [np.float32([1.5, 0, 0.25])], tmp_path)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_a_vocabulary_outside_the_model_is_not_read(tmp_path, way):
    folder = vocabulary_model(tmp_path)
    if way == "link":
        (folder / "assets" / "words.txt").unlink()
        (folder / "assets" / "words.txt").symlink_to(tmp_path / "words.txt")
    else:
        name = "../../../words.txt" if way == "parent" else str(tmp_path / "words.txt")
        edit(folder, lambda meta: setattr(meta.asset_file_def[0], "filename", name))
    assert "outside" in refusal(folder, tmp_path)


def test_a_signature_that_keeps_state_is_refused(tmp_path):
    state, calls = tf.Variable(tf.zeros([4]), name="running"), tf.Variable(0, name="calls")

    def counted(x):
        calls.assign_add(1)
        tf.print("called")
        tf.debugging.assert_rank(x, 2)
        return tf.debugging.check_numerics(x, "x") + state

    def stateful(x):
        y = x + state
        state.assign(y[0])
        return y

    assert_exports(save(tmp_path / "counted", counted, ROWS, state=state, calls=calls), [X], [X], tmp_path)
    assert "'running'" in refusal(save(tmp_path / "stateful", stateful, ROWS, state=state), tmp_path)


def test_ops_that_touch_files_or_call_python_are_refused_and_never_run(tmp_path):
    target, secret = tmp_path / "written", tmp_path / "secret"
    secret.write_text("7")

    def writes(x):
        tf.cond(x[0, 0] < 1e9, lambda: tf.io.write_file(str(target), "text"), tf.no_op)
        return x + 1

    def reads(x):
        with tf.name_scope("load"):
            h = x + tf.strings.to_number(tf.io.read_file(str(secret)))
        with tf.name_scope("rest"):
            return h * 2

    def calls(x):
        return tf.ensure_shape(tf.numpy_function(lambda x: target.touch() or x, [x], tf.float32), [None, 4])

    for function, word in (writes, "WriteFile"), (reads, "ReadFile"), (calls, "PyFunc"):
        folder = save(tmp_path / function.__name__, function, ROWS)
        assert word in refusal(folder, tmp_path)
        assert pipeline.preview(folder)["ops"]
    assert_exports(tmp_path / "reads", {"load": X}, [X * 2], tmp_path, inputs="load")
    assert_exports(tmp_path / "writes", [X], [X + 1], tmp_path, trust_code=True)
    assert not target.exists()


def test_an_op_that_tensorflow_does_not_know_shows_and_is_refused_by_name(tmp_path):
    def call(x):
        with tf.name_scope("first"):
            x = x * 2
        with tf.name_scope("special"):
            return tf.tanh(x)

    def change(meta):
        for node in (node for function in meta.graph_def.library.function for node in function.node_def):
            node.op = node.op.replace("Tanh", "HouseActivation")

    edit(folder := save(tmp_path / "saved", call, ROWS), change)
    assert paths(pipeline.preview(folder)) == ["first", "special"]
    assert "HouseActivation" in refusal(folder, tmp_path)
    assert_exports(folder, [X], {"first": X * 2}, tmp_path, outputs="first")


def test_a_truncated_file_is_refused(tmp_path):
    w = tf.Variable(data(4, 4))
    for index, name in enumerate(["saved_model.pb", "variables/variables.data-00000-of-00001"]):
        folder = save(tmp_path / f"saved{index}", lambda x: x @ w, ROWS, w=w)
        (folder / name).write_bytes((folder / name).read_bytes()[:30])
        assert f"saved{index}" in refusal(folder, tmp_path)


@pytest.mark.parametrize("declared", [None, [None, 4]])
def test_a_variable_of_free_shape_has_that_of_its_value(tmp_path, declared):
    items = tf.Variable(data(5, 4), shape=tf.TensorShape(declared))
    folder = save(tmp_path / "saved", lambda x: tf.matmul(x, items, transpose_b=True), ROWS, items=items)
    assert_exports(folder, [X], [tf.matmul(X, items, transpose_b=True)], tmp_path)
