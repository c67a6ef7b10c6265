import numpy as np
import pytest
import tensorflow as tf

from tb_onnx_names import pipeline
from tests.support.graphs import log_run, old_graph, v1, weight


def scopes_of(build, folder):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, (None, 8, 8, 2), name="x")
        tf.identity(build(x), name="y")
        log_run(session, folder)
    return [scope["path"] for scope in pipeline.preview(folder)["scopes"]]


@pytest.mark.parametrize("name", ["Conv2D", "Repeat", "eye"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_layer_keeps_a_scope_that_is_named_like_one_of_tensorflows(name, is_frozen, tmp_path):
    opened = []

    def build(x):
        for _ in range(2):
            with v1.name_scope(name) as scope:
                kernel = np.ones((1, 1, 2, 2), "float32") if is_frozen else weight("W", 1, 1, 2, 2)
                x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
            opened.append(scope.removesuffix("/"))
        return x

    assert scopes_of(build, tmp_path) == opened


def test_the_scopes_that_tensorflow_opens_under_those_names_are_left_out(tmp_path):
    def build(x):
        with v1.name_scope("mine"):
            x = tf.nn.conv2d(x[None], weight("W", 1, 1, 2, 2), 1, "SAME")
            return tf.repeat(x, 2, axis=1) @ tf.eye(tf.shape(x)[-1])

    assert scopes_of(build, tmp_path) == ["mine"]
