"""Imports two large models, which takes too long for the tests: `python -m scripts.check_imports`.

ResNet-152 v2 goes from Keras to ONNX and back. MiniLM, which others made, is downloaded from Hugging Face.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
from huggingface_hub import hf_hub_download

import tb_onnx_names
from benchmarks import models
from tb_onnx_names.backend.verification import verified_mapping
from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import compare
from tb_onnx_names.mapping.schema import scopes_down_to


def report(what: str, got: np.ndarray, want: np.ndarray) -> None:
    check = compare(got, want)
    assert check["status"] == "passed", f"{what}: {check['reason']}"
    print(f"{what}: relative error {check['error']:.1e}", flush=True)


def resnet_round_trip(folder: Path) -> None:
    # Without its softmax, which would hide differences between seeded logits.
    model = models.seeded(lambda: keras.applications.ResNet152V2(weights=None, classifier_activation=None))
    exported = tb_onnx_names.export(model, folder / "resnet.onnx")
    rep = tb_onnx_names.prepare(exported.path)
    images = np.random.default_rng(0).standard_normal((2, 224, 224, 3), np.float32)
    report("ResNet-152 v2 against Keras", rep.run(images)[0], model(images, training=False).numpy())
    assert "message" not in verified_mapping(rep)["verification"]

    scopes = {path for node in exported.mapping["nodes"] for path in scopes_down_to(node["scope"])}
    assert scopes == {scope["path"] for scope in rep.mapping["scopes"]}
    in_graph = {path for op in rep.mapping["ops"] for path in scopes_down_to(op["name"])}
    assert scopes <= in_graph, scopes - in_graph
    assert not any(op["type"] == "Transpose" for op in rep.mapping["ops"])
    print(f"ResNet-152 v2: all {len(scopes)} scopes of the ONNX file are name scopes, and nothing is transposed")


def minilm() -> None:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    rep, session = tb_onnx_names.prepare(path), runtime.session(path)
    for batch, length in (1, 9), (3, 128):
        tokens = np.random.default_rng(length).integers(30000, size=(batch, length))
        mask = (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
        feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": tokens % 2}
        want = runtime.run(session, feeds)[rep.outputs[0]]
        report(f"MiniLM at {batch}x{length} against ONNX Runtime", rep.run(feeds)[0], want)


if __name__ == "__main__":
    minilm()
    with tempfile.TemporaryDirectory() as scratch:
        resnet_round_trip(Path(scratch))
