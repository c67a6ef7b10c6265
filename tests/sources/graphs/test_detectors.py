"""Graphs that are built as the Object Detection zoo's are: bytes in, suppression in a 1.x loop, named results."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names import sources
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.to_onnx.lowering.registry import HANDLERS
from tests.support.contract import assert_exports
from tests.support.graphs import dense, log_run, old_graph, v1

BOXES = 12
CORNERS = np.arange(BOXES, dtype=np.float32)[:, None] + np.float32([0, 0, 0.5, 0.5])
IMAGE = np.random.default_rng(0).integers(256, size=(2, 5, 6, 3), dtype=np.uint8)


def log_detector(folder, scores_of):
    def suppress(scores):
        kept = tf.image.non_max_suppression(CORNERS, scores, 4)
        return tf.gather(CORNERS, kept), tf.gather(scores, kept), tf.shape(kept)[0], tf.zeros([4, 0, 0])

    with old_graph() as session:
        image = v1.placeholder(tf.uint8, [None, None, None, 3], name="image_tensor")
        with tf.name_scope("Predictor"):
            logits = dense(tf.reduce_mean(tf.cast(image, tf.float32), [1, 2]) / 255, BOXES, "classes")
            tf.identity(tf.nn.softmax(logits), name="raw_features")
        with tf.name_scope("Postprocessor"):
            types = tf.float32, tf.float32, tf.int32, tf.float32
            boxes, scores, count, _ = tf.map_fn(suppress, scores_of(logits), fn_output_signature=types)
        results = {"detection_boxes": boxes, "detection_scores": scores, "num_detections": tf.cast(count, tf.float32)}
        results = {name: tf.identity(tensor, name=name) for name, tensor in results.items()}
        return log_run(session, folder), session.run(results, {image: IMAGE})


def test_the_named_results_are_the_outputs_and_what_was_left_over_is_not(tmp_path):
    run, want = log_detector(tmp_path / "run", tf.sigmoid)
    _, mapping = assert_exports(run, {"image_tensor": IMAGE}, want, tmp_path)
    assert mapping["verification"]["reference"]


def test_boxes_may_change_places_where_rounding_tips_their_scores(tmp_path, monkeypatch):
    """The scores are equal and share all their weights, so no nudge of a weight parts them."""
    run, _ = log_detector(tmp_path / "run", lambda logits: tf.sigmoid(logits[:, :1] + tf.zeros(BOXES)))

    def export_with_last_score_times(factor):
        factors = np.float32([1] * (BOXES - 1) + [factor])
        monkeypatch.setitem(HANDLERS, "Sigmoid", lambda b, op, x: b.Mul(b.Sigmoid(x), factors))
        return tb_onnx_names.export(run, tmp_path / "model.onnx").mapping["verification"]

    assert "magnifies rounding" in export_with_last_score_times(1 + 2.0**-22)["message"]
    with pytest.raises(VerificationError, match="first to differ"):
        export_with_last_score_times(1.001)


def test_a_near_tie_does_not_excuse_boxes_that_were_misread(tmp_path, monkeypatch):
    with old_graph() as session:
        features = v1.placeholder(tf.float32, [None, 3], name="features")
        scores = tf.sigmoid(dense(features, 1, "scores") + tf.zeros(BOXES))
        best = tf.math.top_k(scores, 4).indices
        tf.gather(dense(features, BOXES, "boxes"), best, batch_dims=1, name="best_boxes")
        run = log_run(session, tmp_path / "run")
    load = sources.load

    def misread(*args, **kwargs):
        loaded = load(*args, **kwargs)
        return replace(loaded, weights={**loaded.weights, "boxes/b": loaded.weights["boxes/b"] + 0.1})

    monkeypatch.setattr(sources, "load", misread)
    with pytest.raises(VerificationError, match="the scope 'boxes' is the first to differ"):
        tb_onnx_names.export(run, tmp_path / "model.onnx")


def test_anchors_that_only_the_conversion_finds_to_be_constant(tmp_path):
    """As in Faster R-CNN. TensorFlow cannot tell the size of the grid, and so of what it is reshaped to."""

    @tf.function(input_signature=[tf.TensorSpec([None, 40], name="features")], autograph=False)
    def shifted(features):
        return features[:, :1] + tf.reshape(tf.cast(tf.where(np.tri(40)), tf.float32), [-1])

    features = np.ones((2, 40), np.float32)
    assert_exports(shifted, [features], [shifted(features)], tmp_path)
