"""Ops on boxes."""

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import as_size, channels_last, count_to
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, sizes_of


@handles("NonMaxSuppression")
def non_max_suppression(node: HandlerNode) -> tf.Tensor:
    boxes, scores = node.tensor(0), node.tensor(1)
    if node.attrs["center_point_box"]:
        centers, sides = tf.split(boxes, 2, -1)
        boxes = tf.concat([centers - sides / 2, centers + sides / 2], -1)
    batch, classes, count = sizes_of(scores)
    most = tf.cast(tf.clip_by_value(as_size(node.item(2, 0)), 0, as_size(count)), tf.int32)
    overlap, least_score = node.item(3, 0.0), node.item(4, float("-inf"))

    def select(turn: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image, label = turn // classes, turn % classes
        kept = tf.image.non_max_suppression(boxes[image], scores[image, label], most, overlap, least_score)
        kept = tf.cast(kept, tf.int64)
        rows = tf.stack([tf.zeros_like(kept) + image, tf.zeros_like(kept) + label, kept], 1)
        return turn + 1, tf.concat([found, rows], 0)

    start, shapes = (as_size(0), tf.zeros([0, 3], tf.int64)), (tf.TensorShape([]), tf.TensorShape([None, 3]))
    return tf.while_loop(lambda turn, _: turn < batch * classes, select, start, shapes)[1]


@handles("RoiAlign", widen=True)
def roi_align(node: HandlerNode) -> ImportedValue:
    order = channels_last(4)
    images, bins = node.value(0).tensor(order), (node.attrs["output_height"], node.attrs["output_width"])
    shift = node.choice(
        "coordinate_transformation_mode", {"half_pixel": 0.5, "output_half_pixel": 0.0}, "output_half_pixel"
    )
    average = node.choice("mode", {"avg": True, "max": False})

    def taps(start: tf.Tensor, end: tf.Tensor, count: int, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pixels that each bin reads along one axis, and their weights: [bins, 2 * samples]."""
        step = (end - start if shift else tf.maximum(end - start, 1)) / count
        samples = tf.cast(node.attrs["sampling_ratio"] or tf.nn.relu(tf.math.ceil(step)), step.dtype)
        places = start + step * (tf.cast(count_to(count), step.dtype)[:, None] + (tf.range(samples) + 0.5) / samples)
        last = tf.cast(size - 1, step.dtype)
        inside = tf.cast((places >= -1) & (places <= last + 1), step.dtype) / (samples if average else 1)
        places = tf.clip_by_value(places, 0, last)
        low = tf.floor(places)
        pixels = tf.concat([low, tf.minimum(low + 1, last)], 1)
        return tf.cast(pixels, tf.int32), tf.concat([(low + 1 - places) * inside, (places - low) * inside], 1)

    def pool(region: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        left, top, right, bottom = tf.unstack(region[0] * node.attrs["spatial_scale"] - shift, 4)
        rows, row_weights = taps(top, bottom, bins[0], tf.shape(images)[1])
        columns, column_weights = taps(left, right, bins[1], tf.shape(images)[2])
        pixels = tf.gather(tf.gather(images[region[1]], rows), columns, axis=2)
        weighted = pixels * (row_weights[:, :, None, None] * column_weights)[..., None]
        if average:
            return tf.reduce_sum(weighted, [1, 3])
        return tf.where(tf.size(weighted) > 0, tf.reduce_max(weighted, [1, 3]), 0)

    spec = tf.TensorSpec([*bins, images.shape[3]], images.dtype)
    return ImportedValue(tf.map_fn(pool, (node.tensor(1), node.tensor(2)), fn_output_signature=spec), order)
