"""A TensorFlow 1.x `dynamic_rnn`, with one name scope each for its input, its cell and its output."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf


class LSTMCell:
    """What `tf.nn.rnn_cell.LSTMCell` computed. That class is gone under Keras 3."""

    def __init__(self, units: int) -> None:
        self.state_size, self.output_size = (units, units), units

    def get_initial_state(self, inputs: None, batch_size: tf.Tensor, dtype: tf.DType) -> tuple[tf.Tensor, ...]:
        return tuple(tf.zeros([batch_size, size], dtype) for size in self.state_size)

    def __call__(self, x: tf.Tensor, state: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        memory, output = state
        with tf.variable_scope("lstm"):
            kernel = tf.get_variable("kernel", [x.shape[1] + self.output_size, 4 * self.output_size])
            bias = tf.get_variable("bias", [4 * self.output_size], initializer=tf.zeros_initializer())
            enter, new, forget, leave = tf.split(tf.concat([x, output], 1) @ kernel + bias, 4, 1)
            memory = tf.sigmoid(forget + 1) * memory + tf.sigmoid(enter) * tf.tanh(new)
            output = tf.sigmoid(leave) * tf.tanh(memory)
        return output, (memory, output)


def train(logdir: str) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        with tf.name_scope("input_section"):
            series = tf.placeholder(tf.float32, (None, 12, 1), name="rnn_input")
        with tf.variable_scope("cell_section"):
            _, (_, last) = tf.nn.dynamic_rnn(LSTMCell(16), series, dtype=tf.float32)
        with tf.name_scope("output_section"):
            weights = tf.Variable(tf.random_normal((16, 1), stddev=0.3), name="weights")
            bias = tf.Variable(tf.zeros(1), name="bias")
            prediction = tf.add(tf.matmul(last, weights), bias, name="prediction")
        with tf.name_scope("training"):
            target = tf.placeholder(tf.float32, (None, 1), name="target")
            loss = tf.reduce_mean(tf.squared_difference(prediction, target))
            step = tf.train.AdamOptimizer(0.02).minimize(loss)
        summary = tf.summary.scalar("loss", loss)

        phases = np.random.default_rng(0).uniform(0, 2 * np.pi, size=(64, 1, 1))
        waves = np.sin(phases + 0.4 * np.arange(13)[:, None])
        session.run(tf.global_variables_initializer())
        with tf.summary.FileWriter(logdir, session.graph) as writer:
            for count in range(1, 41):
                _, logged = session.run([step, summary], {series: waves[:, :-1], target: waves[:, -1]})
                writer.add_summary(logged, count)
        tf.train.Saver().save(session, f"{logdir}/model.ckpt", global_step=count)


if __name__ == "__main__":
    train(sys.argv[1])
