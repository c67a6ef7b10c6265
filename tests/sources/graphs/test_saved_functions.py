import numpy as np
import tensorflow as tf

from tests.support.contract import assert_exports
from tests.support.graphs import data, paths, refusal

X = data(3, 4)


class Net(tf.Module):
    def __init__(self):
        self.stages = {"a/b.c": [tf.Variable(data(4, 4, seed=seed), name="w") for seed in range(2)]}
        self.z_again = self.stages["a/b.c"][1]
        self.offset = tf.constant(data(200, 4))

    @tf.function
    def __call__(self, rows, extras, twice=False):
        for scope, w in zip(["first", "second"], self.stages["a/b.c"][::-1], strict=True):
            with tf.name_scope(scope):
                rows = tf.tanh(rows @ w)
        return {"sum": rows * (1 + twice) + extras["Shift"] - extras["less"], "offset": rows + self.offset[7]}


def test_the_only_traced_function_is_exported(tmp_path):
    net = Net()
    want = net(X, {"less": X * 3, "Shift": -X})
    tf.saved_model.save(net, str(tmp_path / "saved"))
    feeds = {"rows": X, "Shift": -X, "less": X * 3}
    _, mapping = assert_exports(tmp_path / "saved", feeds, dict(sorted(want.items())), tmp_path)
    assert (paths(mapping), mapping["source"]["signature"]) == (["first", "second"], "__call__")


def test_one_of_several_traces_is_chosen_by_name(tmp_path):
    root = tf.Module()
    root.scale = tf.function(lambda x, by: x * by)
    root.negate = tf.function(lambda x: -x)
    root.scale(X, 2), root.scale(X, 3), root.negate(X)
    tf.saved_model.save(root, str(tmp_path / "saved"))
    assert "'negate', 'scale:0' and 'scale:1'" in refusal(tmp_path / "saved", tmp_path)
    assert_exports(tmp_path / "saved", {"x": X}, [X * 3], tmp_path, signature="scale:1")


def test_functions_with_tables_or_ragged_tensors_need_a_signature(tmp_path):
    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
    root.find = tf.function(lambda x: root.table.lookup(x))
    root.total = tf.function(lambda x: tf.reduce_sum(x, 1))
    root.find(np.int32([1])), root.total(tf.ragged.constant([[1], [2, 3]]))
    tf.saved_model.save(root, str(tmp_path / "saved"))
    assert "a table" in refusal(tmp_path / "saved", tmp_path, signature="find")
    assert "dense tensors" in refusal(tmp_path / "saved", tmp_path, signature="total")
