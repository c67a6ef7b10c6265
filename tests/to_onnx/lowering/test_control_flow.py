import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tests.support.contract import assert_close, assert_exports, node_types, run_onnx
from tests.support.networks import normal

WEIGHT = tf.Variable(normal(3, 3), name="weight")


def condition(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.matmul(x, WEIGHT), lambda: x)


def until_small(x):
    return tf.while_loop(lambda y: tf.reduce_max(tf.abs(y)) > 0.1, lambda y: [y * 0.5], [x])[0]


def scan(x):
    return tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(WEIGHT, state) + row), x)


def stops_early(x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0] + 2, element_shape=[3])
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, a: (i + 1, a.write(i, x[i] * 2)), (0, rows))[
        1
    ].stack()


def writes_backwards(x):
    count = tf.shape(x)[0]
    rows = tf.TensorArray(tf.float32, count)
    return tf.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, a.write(count - 1 - i, x[i])), (0, rows))[
        1
    ].stack()


def grows(x):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, tf.ones(3))
    for row in x:
        if row[0] > 0:
            rows = rows.write(rows.size(), row)
    return rows.stack()


def grows_in_order(x):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for i in tf.range(tf.shape(x)[0]):
        rows = rows.write(i, x[: i + 1, 0][-1:])
    return rows.concat()


def nested(x):
    return tf.map_fn(lambda row: tf.map_fn(lambda v: tf.cond(v > 0, lambda: v * WEIGHT[0, 0], lambda: -v), row), x)


def changes_shape(x):
    doubled = tf.while_loop(
        lambda i, _: i < 2,
        lambda i, y: (i + 1, tf.concat([y, y], 0)),
        (0, x),
        (tf.TensorShape([]), tf.TensorShape([None, 3])),
    )
    return doubled[1]


def never_runs(x):
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0] - 1000, lambda i, y: (i + 1, y + 1), (0, x))[1]


@pytest.mark.parametrize(
    "function",
    [
        condition,
        until_small,
        scan,
        stops_early,
        writes_backwards,
        grows,
        grows_in_order,
        nested,
        changes_shape,
        never_runs,
    ],
)
def test_control_flow_matches_tensorflow(function, tmp_path):
    traced = tf.function(function, input_signature=[tf.TensorSpec([None, 3])])
    x = normal(5, 3)
    model, mapping = assert_exports(traced, [x], [traced(x)], tmp_path)
    assert_close(run_onnx(model, {"x": -x[:4]})[0], traced(-x[:4]))
    assert any("parent" in node for node in mapping["nodes"])


def test_a_list_that_is_written_in_order_is_stacked_by_the_loop(tmp_path):
    traced, x = tf.function(nested, input_signature=[tf.TensorSpec([None, 3])]), normal(5, 3)
    model, _ = assert_exports(traced, [x], [traced(x)], tmp_path)
    assert "ScatterND" not in node_types(model)


def test_one_refusal_names_every_op_with_its_scope_and_a_cut_that_works(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def model(x):
        with tf.name_scope("before"):
            x = tf.tanh(x)
        with tf.name_scope("special"):
            x = tf.math.zeta(x + 3, 2.0)
        with tf.name_scope("branch"):
            x = tf.cond(x[0, 0] > 0, lambda: tf.math.igammac(x, x), lambda: x)
        with tf.name_scope("after"):
            return {"y": x * 2}

    with pytest.raises(tb_onnx_names.UnsupportedOpsError) as caught:
        tb_onnx_names.export(model, tmp_path / "model.onnx")
    for words in ("Zeta in 'special'", "Igammac in 'branch'", "--input branch", "--output before"):
        assert words in str(caught.value)
    assert [op["type"] for op in caught.value.mapping["ops"] if "unsupported" in op] == ["Zeta", "Igammac"]
    assert list(tmp_path.iterdir()) == []
    x = normal(2, 3)
    assert_exports(model, [x], [np.tanh(x)], tmp_path, outputs=["before"])
    assert_exports(model, [x], [x * 2], tmp_path, inputs=["branch"])
