import numpy as np
import onnx
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tb_onnx_names
from tb_onnx_names import pipeline
from tb_onnx_names.sources.memory import Memory
from tests.support.contract import assert_exports, run_onnx
from tests.support.graphs import data, dense, initialize, initializers, log_run, old_graph, paths, refusal, v1, weight

X = data(3, 4)


def two_layers(resource=False):
    with tf.name_scope("feed"):
        x = v1.placeholder(tf.float32, [None, 4], name="x")
    hidden = dense(x, 5, "body/first", tf.tanh, resource)
    return x, hidden, tf.identity(dense(hidden, 2, "head", resource=resource), name="y")


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("saver_in_graph", [False, True])
def test_a_logged_graph_exports_with_its_checkpoint(tmp_path, resource, saver_in_graph):
    with old_graph() as session:
        x, hidden, y = two_layers(resource)
        run = log_run(session, tmp_path / "run [a] é", saver_in_graph)
        want, want_hidden = session.run([y, hidden], {x: X})
    model, mapping = assert_exports(run, {"feed/x": X}, {"y": want}, tmp_path, scopes={"body": want_hidden})
    assert paths(mapping) == ["feed", "body", "body/first", "head"]
    assert initializers(model) == {"body/first/w", "body/first/b", "head/w", "head/b"}


def test_a_meta_file_is_a_source(tmp_path):
    with old_graph() as session:
        x, _, y = two_layers()
        initialize(session)
        prefix = v1.train.Saver().save(session, str(tmp_path / "saved" / "net"), global_step=20)
        want = session.run(y, {x: X})
    assert_exports(prefix + ".meta", [X], [want], tmp_path)
    for source in prefix + ".meta", prefix:
        assert "'nonsense'" in refusal(source, tmp_path, signature="nonsense")


@pytest.mark.parametrize("resource", [False, True])
def test_a_frozen_graph_gives_one_result_however_its_file_was_saved(tmp_path, resource):
    with old_graph() as session:
        x, hidden, y = two_layers(resource)
        initialize(session)
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        want, want_hidden = session.run([y, hidden], {x: X})
    text = text_format.MessageToString(frozen)
    (tmp_path / "a.pb").write_bytes(frozen.SerializeToString())
    (tmp_path / "b.pbtxt").write_bytes(b"\xef\xbb\xbf# by hand\r\n" + text.replace("\n", "\r\n").encode())
    frozen.node.reverse()
    (tmp_path / "c.pb").write_bytes(frozen.SerializeToString())
    for name in ("a.pb", "b.pbtxt", "c.pb"):
        _, mapping = assert_exports(tmp_path / name, {"feed/x": X}, {"y": want}, tmp_path, scopes={"body": want_hidden})
        assert paths(mapping) == ["feed", "body", "body/first", "head"]


def test_a_top_scope_names_the_graph_and_tensorflows_own_scopes_are_left_out(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 6, 4], name="x")
        with v1.variable_scope("net"):
            with v1.variable_scope("mix"):
                h = tf.tensordot(x, v1.get_variable("kernel", [4, 3]), 1)
                h = tf.nn.batch_normalization(h, *tf.nn.moments(h, [-1], keepdims=True), None, None, 0.1)
            with tf.name_scope("batchnorm"):
                h = tf.clip_by_value(tf.nn.l2_normalize(h, -1), -0.5, 0.5)
            with tf.name_scope("pool") as scope:
                y = tf.reduce_max(tf.reshape(h, [tf.shape(h)[0], -1, 3]) * 2, 1, name=scope)
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: data(2, 6, 4)})
    model, mapping = assert_exports(run, [data(2, 6, 4)], {"net/pool": want}, tmp_path)
    assert (model.graph.name, paths(mapping)) == ("net", ["mix", "batchnorm", "pool"])
    assert paths(pipeline.preview(run, outputs="mix")) == paths(pipeline.preview(run, outputs="net/mix")) == ["mix"]


def test_a_savers_own_keys_and_slices_bind_the_variables(tmp_path):
    with old_graph() as session:
        ids = v1.placeholder(tf.int32, [None], name="ids")
        table = v1.get_variable("table", [7, 4], partitioner=v1.fixed_size_partitioner(2))
        first, second = weight("first", 4, 4), weight("second", 4, 4)
        y = tf.identity(tf.gather(tf.concat(list(table), 0), ids) @ first @ second, name="y")
        initialize(session)
        saver = v1.train.Saver({"table": table, "other": first, "another": second})
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
        saver.save(session, str(tmp_path / "run" / "m"), write_meta_graph=False)
        want = session.run(y, {ids: [0, 6, 3]})
    assert_exports(tmp_path / "run", [np.int32([0, 6, 3])], [want], tmp_path)


def test_weights_that_do_not_fit_are_refused_with_both_shapes(tmp_path):
    for name, units, scope in ("run", 5, "only"), ("wider", 6, "only"), ("renamed", 5, "other"):
        with old_graph() as session:
            dense(v1.placeholder(tf.float32, [None, 4], name="x"), units, scope)
            log_run(session, tmp_path / name)
    message = refusal(tmp_path / "run", tmp_path, weights=tmp_path / "wider" / "model.ckpt-3")
    assert all(part in message for part in ("only/w", "(4, 5)", "(4, 6)"))
    message = refusal(tmp_path / "run", tmp_path, weights=tmp_path / "renamed" / "model.ckpt-3")
    assert "only/w" in message and "other/w" in message


def test_a_graph_with_no_checkpoint_exports_untrained_from_its_own_initializers(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        with tf.name_scope("layer"):
            w = v1.Variable(tf.random.uniform([4, 2], 5.0, 6.0), name="w")
            b = v1.Variable(tf.fill([2], 0.25), name="b")
            c = v1.Variable(v1.placeholder(tf.float32, [2], name="start"), name="c")
            tf.multiply(tf.tanh(x @ w + b), c, name="y")
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
    assert paths(pipeline.preview(tmp_path / "run")) == ["layer"]
    assert "untrained" in refusal(tmp_path / "run", tmp_path)
    first, second = (tb_onnx_names.export(tmp_path / "run", tmp_path / n, untrained=True) for n in ("a.onnx", "b.onnx"))
    assert first.mapping["source"]["untrained"] and first.path.read_bytes() == second.path.read_bytes()
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(first.path).graph.initializer}
    assert (values["layer/w"] >= 5).all() and values["layer/w"].std() > 0 and (values["layer/b"] == 0.25).all()


def test_an_input_of_unknown_rank_needs_a_shape(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, name="x")
        y = tf.nn.softmax(tf.matmul(x, weight("w", 4, 3)), name="y")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X})
    assert "--shape x=" in refusal(run, tmp_path)
    assert "MatMul" in refusal(run, tmp_path, input_signature="x=n,5")
    model, _ = assert_exports(run, [X], [want], tmp_path, input_signature="x=n,4")
    assert [dim.dim_param or dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim] == ["n", 3]


def test_another_checkpoint_of_one_graph_gives_the_same_program_with_other_weights(tmp_path):
    from tb_onnx_names import runs, sources
    from tb_onnx_names.options import Options

    with old_graph() as session:
        x, _, y = two_layers()
        run = log_run(session, tmp_path / "run")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(run / "model.ckpt"), global_step=9, write_meta_graph=False)
        want = session.run(y, {x: X})
    both = [Options.of(weights=run / f"model.ckpt-{step}", rename={"y": "z"}) for step in (3, 9)]
    memory = Memory()
    first, second = (sources.load(runs.select(str(run), options), options, memory=memory) for options in both)
    assert first.program is second.program
    assert not np.array_equal(first.weights["head/w"], second.weights["head/w"])
    got = run_onnx(onnx.load(tb_onnx_names.export(run, tmp_path / "m.onnx").path), {"feed/x": X})
    np.testing.assert_allclose(got[0], want, rtol=1e-4, atol=1e-6)


def test_a_saved_model_of_tensorflow_1_exports_its_signature(tmp_path):
    with old_graph() as session:
        x, hidden, y = two_layers()
        extra = dense(hidden, 1, "extra")
        initialize(session)
        v1.saved_model.simple_save(
            session, str(tmp_path / "export" / "17"), {"pixels:0": x}, {"scores": y, "code": hidden}
        )
        want = session.run({"code": hidden, "scores": y}, {x: X})
        want_extra = session.run(extra, {x: X})
    assert_exports(tmp_path / "export" / "17", {"pixels": X}, want, tmp_path)
    assert_exports(tmp_path / "export" / "17", {"pixels": X}, {"extra": want_extra}, tmp_path, outputs="extra")


def test_a_vocabulary_is_read_only_from_inside_the_run(tmp_path):
    for folder in "inside", "outside":
        file = tmp_path / ("inside" if folder == "inside" else "elsewhere") / "words.txt"
        file.parent.mkdir()
        file.write_text("red\ngreen\n")
        with old_graph() as session:
            lines = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
            ids = tf.lookup.StaticHashTable(lines, 2).lookup(v1.placeholder(tf.string, [None], name="words"))
            tf.gather(np.float32([5, 6, 7]), ids, name="y")
            log_run(session, tmp_path / folder)
    assert_exports(tmp_path / "inside", [np.array(["green", "?"], object)], {"y": np.float32([6, 7])}, tmp_path)
    assert "lies outside" in refusal(tmp_path / "outside", tmp_path)


def test_an_initializer_that_reads_a_file_is_not_run(tmp_path):
    (tmp_path / "secret").write_text("1234")
    with old_graph() as session:
        start = tf.reshape(tf.strings.to_number(tf.io.read_file(str(tmp_path / "secret"))), [])
        tf.add(v1.placeholder(tf.float32, [None], name="x"), v1.Variable(start, name="w"), name="y")
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
    result = tb_onnx_names.export(tmp_path / "run", tmp_path / "m.onnx", untrained=True)
    assert run_onnx(onnx.load(result.path), {"x": np.float32([0])})[0] < 1


@pytest.mark.parametrize("way", ["result", "argument", "waited for", "nested", "branch", "not called"])
def test_a_variable_that_a_called_function_writes_is_state(tmp_path, way):
    with old_graph(switch_and_merge=False) as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        total = weight("total", 4, resource=True)

        def add(x):
            y = x + total
            total.assign_add(tf.ones([4]))
            return x if way == "argument" else y

        step = tf.function(add)
        if way == "waited for":
            with tf.control_dependencies([step(x)]):
                y = x * total
        elif way == "branch":
            y = tf.cond(x[0, 0] > 0, lambda: step(x), lambda: x)
        else:
            y = tf.function(lambda x: step(x))(x) if way == "nested" else step(x)
            y = {"argument": y * total, "not called": x * total}.get(way, y)
        y = tf.identity(y, name="y")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X})
    if way == "not called":
        assert_exports(run, [X], [want], tmp_path, outputs="y")
    else:
        assert "depends on 'total'" in refusal(run, tmp_path, outputs="y")


def test_a_saver_that_only_starts_the_training_does_not_choose_the_weights(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        weight("teacher", 4, 2)
        student = weight("student", 4, 2)
        y = tf.matmul(x, student, name="y")
        v1.train.Saver({"teacher": student})
        run = log_run(session, tmp_path / "run", saver_in_graph=False, meta=True)
        want = session.run(y, {x: X})
    message = refusal(run, tmp_path)
    assert all(part in message for part in ("'student'", "'teacher'", ".meta"))
    assert_exports(run / "model.ckpt-3.meta", [X], [want], tmp_path)


def test_a_saver_may_store_two_variables_under_each_others_names(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        first, second = weight("first", 4, 4), weight("second", 4, 4)
        y = tf.matmul(x @ first, second, name="y")
        initialize(session)
        prefix = v1.train.Saver({"first": second, "second": first}).save(session, str(tmp_path / "run" / "m"))
        want = session.run(y, {x: X})
    assert_exports(prefix + ".meta", [X], [want], tmp_path)


@pytest.mark.parametrize("declared", [None, [None, 4]])
def test_a_variable_of_free_shape_has_that_of_each_checkpoint(tmp_path, declared):
    memory = Memory()
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        items = v1.Variable(data(1, 4), name="items", shape=tf.TensorShape(declared), use_resource=True)
        y = tf.matmul(x, items, transpose_b=True, name="y")
        fill = v1.placeholder(tf.float32)
        assign, saver = items.assign(fill), v1.train.Saver()
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
        for count in 5, 7:
            session.run(assign, {fill: data(count, 4)})
            saver.save(session, str(tmp_path / "run" / "m"), global_step=count, write_meta_graph=False)
            assert_exports(tmp_path / "run", [X], [session.run(y, {x: X})], tmp_path, memory=memory)
    assert "does not record the shape of 'items'" in refusal(tmp_path / "run", tmp_path, untrained=True)


@pytest.mark.parametrize("written", ["head/b", "unused"])
def test_a_weight_that_the_main_op_overwrites_is_refused(tmp_path, written):
    with old_graph() as session:
        x, _, y = two_layers()
        weight("unused", 2)
        initialize(session)
        (variable,) = (each for each in v1.global_variables() if each.op.name == written)
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=variable.assign([1, 2]).op)
        builder.save()
        want = session.run(y, {x: X})
    if written == "unused":
        assert_exports(tmp_path / "saved", [X], [want], tmp_path)
    else:
        assert "writes to the variable 'head/b'" in refusal(tmp_path / "saved", tmp_path)


def test_a_table_that_the_main_op_adds_to_is_refused(tmp_path):
    with old_graph() as session:
        keys = v1.placeholder(tf.int64, [None], name="keys")
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0, name="ids")
        session.run(table.insert(np.int64([5]), np.int64([1])))
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": keys}, {"y": table.lookup(keys)})}
        main_op = table.insert(np.int64([7]), np.int64([2]))
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=main_op)
        builder.save()
    assert "writes to the table 'ids'" in refusal(tmp_path / "saved", tmp_path)


@pytest.mark.parametrize(
    ("other", "own", "is_clear"),
    [
        ("train", "serve", True),
        ("serve,gpu", "serve", True),
        ("serve,tpu", "serve,gpu", True),
        ("train", "", True),
        ("train", "infer", False),
        ("serve,large", "serve,small", False),
    ],
)
def test_tags_choose_a_graph_only_where_they_tell(tmp_path, other, own, is_clear):
    with old_graph() as session:
        x, _, y = two_layers()
        initialize(session)
        doubled, plain = (v1.saved_model.predict_signature_def({"x": x}, {"y": each}) for each in (y * 2, y))
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(session, other.split(","), {"serving_default": doubled})
        builder.add_meta_graph(own.split(",") if own else [], {"serving_default": plain})
        builder.save()
        want = session.run(y, {x: X})
    if is_clear:
        assert_exports(tmp_path / "saved", [X], [want], tmp_path)
    else:
        assert f"'{own}'" in refusal(tmp_path / "saved", tmp_path)


def test_a_partitioned_variable_needs_the_saver_that_joined_it(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        y = tf.matmul(x, v1.get_variable("w", [4, 3], partitioner=v1.fixed_size_partitioner(2)), name="y")
        run = log_run(session, tmp_path / "run", saver_in_graph=False, meta=True)
        want = session.run(y, {x: X})
    assert "export the .meta file" in refusal(run, tmp_path)
    assert_exports(run / "model.ckpt-3.meta", [X], [want], tmp_path)
