"""Keras keeps counters and seeds for the whole process. A load neither depends on them nor changes them."""

import sys
from collections import defaultdict

from tb_onnx_names.sources.keras.patches import table
from tb_onnx_names.sources.keras.patches.hooks import Hooks, overridden


def start_fresh(hooks: Hooks) -> None:
    """Unnamed layers are numbered from the start (`dense`, `dense_1`), so that every load gives the same names."""
    hooks.hold_setting("object_name_uids", defaultdict(int))
    hooks.hold_setting("global_seed_generator", None)
    counters: dict[object, int] = defaultdict(int)
    hooks.add("tf_keras.src.backend.get_default_graph_uid_map", lambda original: counters)
    hooks.add(
        "tf_keras.src.backend.unique_object_name",
        lambda original, *args, avoid_observed_names=False, **kwargs: original(*args, **kwargs),
    )
    if "tf_keras" in sys.modules:
        hooks.enter_context(overridden(table.private("tf_keras.src.backend._SEED_GENERATOR"), generator=None))
