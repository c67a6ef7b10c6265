"""Suppression on many crowded boxes, where the order of choosing matters."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports


def boxes_of(*shape):
    random = np.random.default_rng(0)
    corner = random.uniform(-0.1, 0.8, (*shape, 2))
    return np.concatenate([corner, corner + random.uniform(0, 0.4, corner.shape)], -1).astype(np.float32)


def scores_of(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("least", [-np.inf, -0.5, 0.4])
def test_soft_suppression_of_scores_of_either_sign(least, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="boxes"), tf.TensorSpec([None], name="scores")])
    def suppress(boxes, scores):
        return tf.image.non_max_suppression_with_scores(boxes, scores, 70, 0.4, least, soft_nms_sigma=0.3)

    feeds = [boxes_of(80), scores_of(80)]
    assert_exports(suppress, feeds, suppress(*feeds), tmp_path)


@pytest.mark.parametrize("least", [-np.inf, 0.5, 99])
@pytest.mark.parametrize("per_box", [1, 3])
def test_combined_suppression_with_every_size_free(per_box, least, tmp_path):
    specs = [tf.TensorSpec([None, None, None, 4], name="boxes"), tf.TensorSpec([None, None, None], name="scores")]

    @tf.function(input_signature=specs)
    def suppress(boxes, scores):
        return list(tf.image.combined_non_max_suppression(boxes, scores, 30, 60, 0.1, least))

    feeds = [boxes_of(2, 40, per_box), scores_of(2, 40, 3)]
    model, _ = assert_exports(suppress, feeds, suppress(*feeds), tmp_path, sample=feeds)
    shapes = [
        [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in model.graph.output
    ]
    assert shapes == [["batch", 60, 4], ["batch", 60], ["batch", 60], ["batch"]]
