"""Random functions on images, with ops that have several outputs, values that nothing reads, texts and empty tensors.

RANDOM_FUNCTIONS=1000 tries more of them.
"""

import os

import numpy as np
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports
from tests.support.networks import normal

WORDS = ["low", "", "high"]


class Steps:
    """Each step takes images of one height and width, and returns a list of such images, with any number of channels.

    No step rounds or compares a computed float, since rounding could tip that.
    """

    def __init__(self, seed, image):
        self.random = np.random.default_rng(seed)
        self.image = image

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def convolve(self, x, y):
        if not x.shape[-1]:
            x = tf.concat([x, self.image], -1)
        size = self.pick(1, 3)
        kernel = normal(size, size, x.shape[-1], self.pick(2, 4, 6), seed=self.random.integers(99)) / size
        return [tf.nn.conv2d(x, kernel, 1, "SAME")]

    def split_evenly(self, x, y):
        (x,) = self.convolve(x, y)
        return tf.split(x, self.pick(1, 2, x.shape[-1]), -1)

    def split_with_empty_pieces(self, x, y):
        cut = self.random.integers(x.shape[-1] + 1)
        return tf.split(x, self.pick([cut, -1], [0, cut, -1], [cut, -1, 0]), -1)

    def split_the_rows(self, x, y):
        top, bottom, _ = tf.split(tf.concat([x, x[:, :1]], 1), [1, -1, 1], 1)
        return [tf.concat([bottom, top], 1)]

    def unstack(self, x, y):
        return [plane[..., None] for plane in tf.unstack(x, axis=-1)] or [x]

    def top_k(self, x, y):
        """Integers make the lowering cast around a node with two outputs."""
        dtype = self.pick(tf.float32, tf.int8, tf.int32)
        values, places = tf.math.top_k(tf.cast(self.image * 9, dtype), 2)
        return [tf.cast(values, tf.float32) / 9, tf.cast(places, tf.float32)]

    def batch_norm(self, x, y):
        (x,) = self.convolve(x, y)
        settings = [np.abs(normal(x.shape[-1], seed=seed)) + 0.5 for seed in range(4)]
        return [tf.compat.v1.nn.fused_batch_norm(x, *settings, is_training=False)[0]]

    def moments(self, x, y):
        return [x - each for each in tf.nn.moments(x, self.pick([1, 2], [1], [-2]), keepdims=True)]

    def join(self, x, y):
        return [tf.concat(self.pick([x, y], [x, x], [x[..., :0], y], [y]), -1)]

    def activate(self, x, y):
        return [self.pick(tf.nn.relu, tf.tanh, tf.nn.silu, lambda x: x * 0.5 + 1, tf.identity)(x)]

    def pool(self, x, y):
        (x,) = self.convolve(x, y)
        return [
            self.pick(tf.nn.max_pool2d, tf.nn.avg_pool2d)(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, 1, "VALID")
        ]

    def through_channels_first(self, x, y):
        pieces = tf.split(tf.transpose(tf.concat([x, x], -1), [0, 3, 1, 2]), 2, 1)
        return [tf.transpose(tf.tanh(piece), [0, 2, 3, 1]) for piece in pieces]

    def branch(self, x, y):
        gated = self._gating()
        return tf.cond(self.image[0, 0, 0, 0] > 0, lambda: [gated(x), y], lambda: [x, -y])

    def loop(self, x, y):
        gated, turns = self._gating(), self.pick(0, 2)

        def turn(count, x, y):
            return count + 1, gated(x), y

        return list(tf.while_loop(lambda count, *_: count < turns, turn, (0, x, y))[1:])

    def _gating(self):
        """A function that keeps the shape. Its draws are its own, however often it is called."""
        seed = self.random.integers(1000)

        def gated(x):
            steps = Steps(seed, self.image)
            return tf.ensure_shape(tf.tanh(x) * steps.pick(*steps.split_evenly(x, x))[..., :1], x.shape)

        return gated

    def through_texts(self, x, y):
        texts = tf.gather(WORDS, tf.argmax(self.image, -1))[..., None]
        texts = tf.transpose(tf.concat([texts, tf.zeros_like(texts), texts[..., :0]], -1), [0, 3, 1, 2])
        piece = self.pick(*tf.split(texts, 2, 1), tf.reverse(texts, [2])[:, :1], tf.tile(texts, [1, 2, 1, 1])[:, 2:3])
        is_low = tf.transpose(piece, [0, 2, 3, 1]) == self.pick(*WORDS)
        return [tf.where(is_low, x, -x)]


STEPS = [step for name, step in vars(Steps).items() if callable(step) and name != "pick" and name[0] != "_"]


def random_function(seed, image):
    steps, tensors = Steps(seed, image), [image]
    for index in range(7):
        step = steps.pick(*STEPS)
        with tf.name_scope(f"{step.__name__}{index}"):
            made = step(steps, tensors[-1], steps.pick(*tensors))
        tensors += [steps.pick(*made) for _ in range(steps.pick(1, 1, 2))]
    outputs = {"last": tensors[-1], "other": steps.pick(*tensors)}
    if steps.pick(False, True):
        outputs["words"] = tf.gather(WORDS, tf.argmax(image, -1))[:, : steps.pick(0, 2)]
    return outputs


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_FUNCTIONS", "24"))))
def test_values_and_shapes_hold(seed, tmp_path):
    pick = Steps(seed, None).pick
    shape = pick([2, 4, 5, 3], [None, 4, 5, 3], [None, None, None, 3])
    spec = tf.TensorSpec(shape, name="image")
    function = tf.function(lambda image: random_function(seed, image), input_signature=[spec], autograph=False)
    image = normal(2, 4, 5, 3, seed=seed)
    wanted = {name: tensor.numpy() for name, tensor in random_function(seed, tf.constant(image)).items()}
    options = {"optimize": pick(True, True, False), "opset": pick(14, 18, 21)}
    if pick(False, False, True):
        options["channels_first"] = ["image", "last"]
        image, wanted["last"] = (np.ascontiguousarray(each.transpose(0, 3, 1, 2)) for each in (image, wanted["last"]))
    assert_exports(function, [image], wanted, tmp_path, **options)
