"""Exports models of keras-hub and of Hugging Face's transformers, and holds each file against the model's own result.

    python -m scripts.check_hub_models [NAME ...]

Neither library runs on the newest Keras, so this needs an environment of its own, with the checkout installed and

    pip install tensorflow==2.20.0 tf-keras==2.20.1 "keras<3.16" keras-hub==0.32.0 transformers==4.52.4

The models of keras-hub are small, with seeded weights. Those of transformers have their real weights, which are
downloaded: 620 MB. It exits with 1 if a file differs, lacks a node that it should have, or stores a weight twice.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

import tb_onnx_names

TOLERANCE = 1e-4
"""Of the largest difference, relative to the largest value of that output."""
WORDS, LAYERS = 50, 2
SENTENCES = ["The film was a joy from the first minute to the last.", "What a waste."]

hub = keras_hub.models
random = np.random.default_rng(0)


@dataclass
class Case:
    model: Any
    feeds: dict[str, np.ndarray]
    want: list[Any]
    """What the model itself gives, in the order of the file's outputs."""
    options: dict[str, Any] = field(default_factory=dict)
    nodes: tuple[str, ...] = ()
    """Types of node that the file must have."""
    dims: dict[str, list[int | str]] = field(default_factory=dict)
    """Shapes that inputs must have."""
    is_saved: bool = True
    """Whether the export reads the model's `.keras` file, or else the live model."""


def seeded(model: keras.Model) -> keras.Model:
    """Initial weights are mostly zeros and ones, which would hide a weight that is read in the wrong place."""
    for weight in model.weights:
        if "variance" in weight.name:
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
        elif "float" in weight.dtype:
            spread = 0.2 * np.std(weight.numpy()) or 0.05
            weight.assign(weight + random.normal(0, spread, weight.shape).astype(weight.dtype))
    return model


def images(size: int) -> np.ndarray:
    return random.normal(size=(2, size, size, 3)).astype("float32")


def tokens() -> dict[str, np.ndarray]:
    """One row is padded at its end and one at its start, where the first queries see no key at all."""
    mask = np.int32([[1, 1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1, 1]])
    return {"token_ids": random.integers(WORDS, size=mask.shape, dtype="int32"), "padding_mask": mask}


def resnet() -> keras.Model:
    stacks = {
        "stackwise_num_filters": [64, 16, 16, 32],
        "stackwise_num_blocks": [1] * 4,
        "stackwise_num_strides": [1, 2, 2, 2],
    }
    return hub.ResNetBackbone([64], [7], block_type="basic_block", **stacks)


def image_classifier() -> Case:
    model, x = seeded(hub.ResNetImageClassifier(resnet(), 5)), images(48)
    return Case(model, {"input_layer": x}, [model(x, training=False)])


def text_classifier() -> Case:
    model = seeded(hub.BertTextClassifier(hub.BertBackbone(WORDS, LAYERS, 2, 16, 32), 3))
    feeds = tokens()
    feeds["segment_ids"] = np.zeros_like(feeds["token_ids"])
    dims = dict.fromkeys(feeds, ["batch", "token_ids_length"])
    return Case(model, feeds, [model(feeds, training=False)], {"opset": 23}, ("Attention",), dims)


def detector() -> Case:
    backbone = hub.RetinaNetBackbone(resnet(), min_level=3, max_level=5, use_p5=True)
    model, x = seeded(hub.RetinaNetObjectDetector(backbone, 3, bounding_box_format="yxyx")), images(64)
    # Seeded heads give scores that all round to 1, and among equal scores any choice of boxes would be right.
    for head in model.classification_head, model.box_head:
        head.prediction_layer.kernel.assign(head.prediction_layer.kernel / 40)
        head.prediction_layer.bias.assign(np.zeros(head.prediction_layer.bias.shape))
    # In a graph, TensorFlow's optimizer rounds the `linspace` that it picks boxes with, so that it picks wrong ones.
    model.run_eagerly = True
    want = model.predict(x, verbose=0)
    assert want["num_detections"].min() > 0
    # Its suppression of boxes takes only a fixed batch size.
    return Case(model, {"images": x}, want, {"signature": "predict", "input_signature": "images=2,64,64,3"})


def segmenter() -> Case:
    backbone = hub.DeepLabV3Backbone(resnet(), "P4", 4, [2, 4], low_level_feature_key="P2", projection_filters=8)
    model, x = seeded(hub.DeepLabV3ImageSegmenter(backbone, 4)), images(64)
    return Case(model, {"inputs": x}, [model(x, training=False)])


def language_model(family: str) -> keras.Model:
    sizes = {"vocabulary_size": WORDS, "num_layers": LAYERS, "hidden_dim": 16, "intermediate_dim": 32}
    heads = {"num_query_heads": 4, "num_key_value_heads": 2}
    window = {"use_sliding_window_attention": True, "sliding_window_size": 3}
    settings = {
        "GPT2": {"num_heads": 4},
        "Llama": heads,
        "Mistral": heads | {"sliding_window": 3},
        "Qwen": heads,
        "Gemma": heads | window | {"head_dim": 8, "query_head_dim_normalize": False},
    }
    backbone = getattr(hub, f"{family}Backbone")(**sizes, **settings[family])
    return seeded(getattr(hub, f"{family}CausalLM")(backbone=backbone))


def fused_nodes(family: str, opset: int) -> tuple[str, ...]:
    if opset < 23:
        return ()
    return "Attention", "LayerNormalization" if family == "GPT2" else "RMSNormalization"


def causal(family: str, opset: int) -> Case:
    model, feeds = language_model(family), tokens()
    dims = dict.fromkeys(feeds, ["batch", "token_ids_length"])
    return Case(model, feeds, [model(feeds, training=False)], {"opset": opset}, fused_nodes(family, opset), dims)


def with_cache(family: str, opset: int) -> Case:
    """One more token, after a prompt of four that filled the cache."""
    model, ids = language_model(family), tokens()["token_ids"]
    _, cache = model._build_cache(ids)
    feeds = {"token_ids": ids[:, 4:5], "cache": cache.numpy(), "cache_update_index": np.array(4, "int32")}
    heads = ",".join(map(str, cache.shape[-2:]))
    shapes = ["token_ids=?,?:int32", f"cache=?,{LAYERS},2,?,{heads}", "cache_update_index=:int32"]
    options = {"signature": "call_with_cache", "input_signature": shapes, "opset": opset}
    want = model.call_with_cache(*map(tf.constant, feeds.values()))
    dims = {"cache": ["batch", LAYERS, 2, "cache_length", *cache.shape[-2:]]}
    return Case(model, feeds, list(want), options, fused_nodes(family, opset), dims)


def pretrained(kind: str, name: str) -> Case:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = getattr(transformers, kind).from_pretrained(name)
    model.config.use_cache = False
    encoded = tokenizer(SENTENCES, padding=True, return_tensors="np")
    feeds = {key: encoded[key].astype("int32") for key in ("input_ids", "attention_mask")}
    options = {"input_signature": [tf.TensorSpec([None, None], tf.int32, name) for name in feeds]}
    dims = dict.fromkeys(feeds, ["batch", "input_ids_length"])
    return Case(model, feeds, [model(**feeds).logits], options, dims=dims, is_saved=False)


CASES: dict[str, Callable[[], Case]] = {
    "resnet-classifier": image_classifier,
    "bert-classifier": text_classifier,
    "retinanet-detector": detector,
    "deeplab-segmenter": segmenter,
    **{name.lower(): partial(causal, name, 23) for name in ("GPT2", "Llama", "Gemma", "Mistral", "Qwen")},
    **{f"{name.lower()}-cache": partial(with_cache, name, 23) for name in ("GPT2", "Llama", "Gemma")},
    **{f"{name.lower()}-cache-opset-18": partial(with_cache, name, 18) for name in ("Llama", "Gemma")},
    "distilbert-sst2": partial(
        pretrained, "TFAutoModelForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    ),
    "distilgpt2": partial(pretrained, "TFAutoModelForCausalLM", "distilbert/distilgpt2"),
}


def largest_error(path: Path, case: Case) -> float:
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    wanted = [case.want[name] for name in names] if isinstance(case.want, dict) else case.want
    errors = []
    for got, want in zip(session.run(None, case.feeds), map(np.asarray, wanted), strict=True):
        errors.append(np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf)
    return float(np.max(errors))


def faults(result: tb_onnx_names.ExportResult, case: Case, error: float) -> list[str]:
    found = []
    if not error <= TOLERANCE:
        found.append("differs from the model")
    if not result.mapping["verification"]["reference"]:
        found.append(result.mapping["verification"]["no_reference"])
    graph = onnx.load(result.path).graph
    for kind in set(case.nodes) - {node.op_type for node in graph.node}:
        found.append(f"has no {kind} node")
    for port in result.mapping["inputs"]:
        if port["shape"] != case.dims.get(port["name"], port["shape"]):
            found.append(f"'{port['name']}' has the shape {port['shape']}")
    weights = sum(4 * int(np.prod(weight.shape)) for weight in case.model.weights)
    if result.path.stat().st_size > 1.01 * weights + 1e6:
        found.append(f"is much larger than its {weights / 1e6:.0f} MB of weights")
    return found


def check(name: str, folder: Path) -> bool:
    """Prints one row of the table."""
    keras.utils.set_random_seed(0)
    case = CASES[name]()
    source, options = case.model, case.options
    if case.is_saved:
        source, options = folder / "model.keras", options | {"imports": ["keras_hub"]}
        case.model.save(source)
    start = time.perf_counter()
    try:
        result = tb_onnx_names.export(source, folder / "model.onnx", **options)
    except tb_onnx_names.ExportError as refusal:
        print(f"| {name} | | | | {refusal} |", flush=True)
        return False
    seconds, error = time.perf_counter() - start, largest_error(result.path, case)
    found = faults(result, case, error)
    size = result.path.stat().st_size / 1e6
    print(f"| {name} | {seconds:.1f} | {size:.1f} | {error:.0e} | {'; '.join(found) or 'passed'} |", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no model {min(unknown)}")
    print("| Model | Export, s | File, MB | Error | Result |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        passed = [check(name, Path(folder)) for name in names]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
