"""A TensorFlow 1.x network in three name scopes. Its labels, loss and optimizer are logged too, and left out."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf


def train(logdir: str) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        with tf.name_scope("input_layer"):
            data = tf.placeholder(tf.float32, (None, 12), name="input_data")
        with tf.name_scope("hidden_layer"):
            weights = tf.Variable(tf.random_normal((12, 16), stddev=0.3), name="weights")
            bias = tf.Variable(tf.zeros(16), name="bias")
            hidden = tf.nn.relu(tf.matmul(data, weights) + bias, name="activation")
        with tf.name_scope("output_layer"):
            weights = tf.Variable(tf.random_normal((16, 4), stddev=0.3), name="weights")
            bias = tf.Variable(tf.zeros(4), name="bias")
            logits = tf.add(tf.matmul(hidden, weights), bias, name="logits")
        with tf.name_scope("training"):
            labels = tf.placeholder(tf.int64, (None,), name="labels")
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
            step = tf.train.AdamOptimizer(0.02).minimize(loss)
        summary = tf.summary.scalar("loss", loss)

        samples = np.random.default_rng(0).normal(size=(256, 12))
        session.run(tf.global_variables_initializer())
        saver = tf.train.Saver()
        with tf.summary.FileWriter(logdir, session.graph) as writer:
            for count in range(1, 101):
                _, logged = session.run([step, summary], {data: samples, labels: samples[:, :4].argmax(axis=1)})
                writer.add_summary(logged, count)
                if count % 50 == 0:
                    saver.save(session, f"{logdir}/model.ckpt", global_step=count)


if __name__ == "__main__":
    train(sys.argv[1])
