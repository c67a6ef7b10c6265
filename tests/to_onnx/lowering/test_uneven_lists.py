"""TensorArrays whose elements differ in length, in TensorFlow 2's loops and in those of 1.x."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.contract import assert_close, assert_exports, run_onnx
from tests.support.graphs import log_run, old_graph, v1
from tests.support.networks import normal


def array(size, dtype=tf.float32, **settings):
    return tf.TensorArray(dtype, size, infer_shape=False, clear_after_read=False, **settings)


def filled(pieces, count, write):
    return tf.while_loop(lambda i, _: i < count, lambda i, pieces: (i + 1, write(pieces, i)), (0, pieces))[1]


def grows(x):
    pieces = array(0, dynamic_size=True, element_shape=[None, 3])
    return filled(pieces, tf.shape(x)[0], lambda pieces, i: pieces.write(i, x[: i + 1])).concat()


def is_written_backwards_with_empty_pieces(x):
    count = tf.shape(x)[0]
    pieces = filled(array(count), count, lambda pieces, i: pieces.write(count - 1 - i, x[i][x[i] > 0]))
    return tf.reshape(pieces.concat(), [-1])


def has_a_free_width(x):
    pieces = filled(array(3), 3, lambda pieces, i: pieces.write(i, tf.transpose(x)[i:]))
    return tf.reshape(pieces.concat(), [6, -1])


def is_split_and_read(x):
    count = tf.shape(x)[0]
    pieces = array(3).split(x, tf.stack([1, 0, count - 1]))
    sums = filled(tf.TensorArray(tf.float32, 3), 3, lambda sums, i: sums.write(i, tf.reduce_sum(pieces.read(i), 0)))
    return tf.reshape(sums.stack(), [3, 3])


def is_split_evenly_and_stacked(x):
    pieces = array(2).split(tf.concat([x, -x], 0), tf.fill([2], tf.shape(x)[0]))
    return tf.reshape(pieces.stack() + pieces.gather([1, 1]), [-1, 3])


def is_written_in_a_condition(x):
    def write(pieces, i):
        return tf.cond(x[i, 0] > 0, lambda: pieces.write(pieces.size(), x[i:]), lambda: pieces)

    pieces = array(0, dynamic_size=True, element_shape=[None, 3]).write(0, x[:1])
    return filled(pieces, tf.shape(x)[0], write).concat()


def is_scattered(x):
    pieces = array(3).scatter([2, 0], tf.stack([x, -x])).write(1, x[:1] * 2)
    return tf.reshape(pieces.concat(), [-1, 3])


def has_equal_pieces(x):
    return tf.TensorArray(tf.float32, 2).write(0, x[0]).write(1, -x[0]).concat()


def is_read_piece_by_piece(x):
    pieces = filled(array(3), 3, lambda pieces, i: pieces.write(i, x[: i + 1]))
    return tf.reshape(tf.concat([pieces.read(0), pieces.read(2)], 0), [-1, 3])


def is_overwritten(x):
    pieces = array(2).unstack(tf.stack([x, -x])).write(0, x[:1])
    return tf.reshape(pieces.concat(), [-1, 3])


def stops_early(x):
    return tf.reshape(filled(array(4), 2, lambda pieces, i: pieces.write(i, x + 1)).concat(), [-1, 3])


def holds_text(x):
    words = tf.gather(["minus", "plus"], tf.cast(x[:, 0] > 0, tf.int32))
    return tf.reshape(filled(array(2, tf.string), 2, lambda pieces, i: pieces.write(i, words[i:])).concat(), [-1])


IN_BOTH = [
    grows,
    is_written_backwards_with_empty_pieces,
    has_a_free_width,
    is_split_and_read,
    is_split_evenly_and_stacked,
    is_written_in_a_condition,
    is_scattered,
    has_equal_pieces,
    is_read_piece_by_piece,
]
SAMPLES = [normal(4, 3), normal(1, 3, seed=2), -np.abs(normal(2, 3))]


def assert_right(source, wanted, tmp_path):
    model, _ = assert_exports(source, [SAMPLES[0]], [wanted[0]], tmp_path)
    for sample, want in zip(SAMPLES, wanted, strict=True):
        assert_close(run_onnx(model, {"x": sample})[0], want)


@pytest.mark.parametrize("build", [*IN_BOTH, is_overwritten, stops_early, holds_text])
def test_in_a_function(build, tmp_path):
    function = tf.function(build, input_signature=[tf.TensorSpec([None, 3], name="x")], autograph=False)
    assert_right(function.get_concrete_function(), [function(sample) for sample in SAMPLES], tmp_path)


@pytest.mark.parametrize("build", IN_BOTH)
def test_in_a_1x_graph(build, tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 3], name="x")
        y = tf.identity(build(x), name="y")
        run = log_run(session, tmp_path / "run")
        wanted = [session.run(y, {x: sample}) for sample in SAMPLES]
    assert_right(run, wanted, tmp_path)
