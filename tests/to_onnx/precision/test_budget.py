import tracemalloc

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from tb_onnx_names import ExportError, VerificationError
from tb_onnx_names.options import Step
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.to_onnx import write
from tests.support.contract import node_types, run_onnx
from tests.support.networks import chain, normal
from tests.support.precision import error_on, lowered, precisions, relative, scope

X, UNSEEN = normal(256, 96), normal(512, 96, seed=2)


@pytest.fixture(scope="module")
def source():
    keras.utils.set_random_seed(0)
    block = keras.Sequential([layers.Dense(96, "tanh", name=name) for name in ("a", "b")], name="block")
    return chain((96,), layers.Dense(96, "relu", name="first"), block, layers.Dense(96, name="scores"))


@pytest.mark.parametrize(("precision", "budget"), [("int8", 0.012), ("int8", 0.006), ("float16", 0.0004)])
def test_a_tight_budget_holds_on_unseen_rows_and_is_mostly_used(precision, budget, source, tmp_path):
    model, mapping = lowered(source, tmp_path, precision, sample=X, max_error=budget)
    assert mapping["precision"]["error"] > budget / 2
    assert error_on(model, source, UNSEEN) < 1.25 * budget
    assert any("budget" in each.get("precision_reason", "") for each in mapping["scopes"])


def test_the_plans_of_a_search_do_not_each_keep_a_copy_of_the_weights(tmp_path):
    keras.utils.set_random_seed(0)
    wide = chain((768,), *(layers.Dense(768, "tanh") for _ in range(4)))
    held = []

    def progress(stage):
        if stage == "search" and isinstance(stage, Step):
            held.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        lowered(wide, tmp_path, "float16", sample=normal(8, 768), max_error=5e-4, verify=False, progress=progress)
    finally:
        tracemalloc.stop()
    one_kernel = 2 * 768 * 768
    assert max(held) - held[0] < one_kernel


def test_the_report_is_what_a_user_would_measure(source, tmp_path):
    model, mapping = lowered(source, tmp_path, "float16", sample=X)
    tb_onnx_names.export(source, tmp_path / "float.onnx")
    assert mapping["precision"]["float_bytes"] == (tmp_path / "float.onnx").stat().st_size
    assert not mapping["precision"].keys() & {"seconds", "float_seconds"}
    assert mapping["verification"]["status"] == "passed" and mapping["verification"]["error"] < 1e-4

    model, mapping = lowered(source, tmp_path, "int8", sample=X[:1], profile=True)
    (output,) = mapping["precision"]["outputs"]
    assert output["error"] == pytest.approx(error_on(model, source, X[:1]), rel=1e-3)
    assert mapping["precision"]["seconds"] > 0 and mapping["precision"]["float_seconds"] > 0


def test_a_classifier_gets_the_share_of_rows_whose_top_class_changed(source, tmp_path):
    model, mapping = lowered(source, tmp_path, "int8", sample=normal(2048, 96))
    changed = np.mean(run_onnx(model, {"x": UNSEEN})[0].argmax(1) != np.argmax(source(UNSEEN), 1))
    assert changed > 0.005
    assert mapping["precision"]["outputs"][0]["top_class_changed"] == pytest.approx(changed, abs=0.03)
    assert mapping["precision"]["outputs"][0]["top_class_changed"] > 0.005


def test_each_output_is_held_to_the_budget_and_a_class_to_the_share_that_changed(tmp_path):
    first, second = tf.Variable(normal(96, 96)), tf.Variable(normal(96, 96, seed=3))

    @tf.function(input_signature=[tf.TensorSpec([None, 96], name="x")])
    def source(x):
        product = x @ second
        return {"large": 1000 * (x @ first), "touchy": tf.sin(product), "label": tf.argmax(product, 1)}

    model, mapping = lowered(source, tmp_path, "int8", sample=X)
    got = dict(zip([each.name for each in model.graph.output], run_onnx(model, {"x": UNSEEN}), strict=True))
    assert 0.001 < relative(got["large"], source(UNSEEN)["large"]) < 0.03
    assert relative(got["touchy"], source(UNSEEN)["touchy"]) < 0.03
    assert {each["name"]: each["error"] for each in mapping["precision"]["outputs"]}["label"] == 0


def test_the_error_is_measured_on_rows_that_did_not_calibrate(source, tmp_path):
    """Whichever of the two rows calibrates, the other lies outside its ranges."""
    rows = np.stack([np.abs(X[0]), -np.abs(X[1])])
    model, mapping = lowered(source, tmp_path, "int8", sample=rows)
    assert (mapping["precision"]["calibration_rows"], mapping["precision"]["measured_rows"]) == (1, 1)
    assert precisions(mapping)["first"] != "int8"
    assert error_on(model, source, rows) < 0.03


def test_a_sample_of_one_row_measures_and_does_not_calibrate(source, tmp_path):
    model, mapping = lowered(source, tmp_path, "int8", sample=X[:1])
    assert (mapping["precision"]["calibration_rows"], mapping["precision"]["measured_rows"]) == (0, 1)
    assert "One row" in mapping["precision"]["note"] and "QuantizeLinear" not in node_types(model)
    assert error_on(model, source, UNSEEN) < 0.03


def test_a_dataset_of_pairs_gives_the_same_file_as_its_rows(source, tmp_path):
    dataset = tf.data.Dataset.from_tensor_slices((X, np.arange(len(X)))).batch(50)
    from_dataset, mapping = lowered(source, tmp_path, "int8", sample=dataset)
    assert mapping["verification"]["inputs"] == [{"x": [32, 96]}]
    assert from_dataset == lowered(source, tmp_path, "int8", sample=X, verify=False)[0]


def test_rows_of_several_lengths_all_count(tmp_path):
    source = chain((None, 96), layers.Dense(96))
    _, mapping = lowered(
        source, tmp_path, "int8", sample=((normal(4, length, 96), None) for length in (30, 50, 30, 70))
    )
    assert (mapping["precision"]["calibration_rows"], mapping["precision"]["measured_rows"]) == (8, 8)


def test_a_kept_conversion_is_left_as_it_was_and_the_same_inputs_give_the_same_bytes(source, tmp_path):
    source.save(tmp_path / "model.keras")
    memory, files = Memory(), []
    tight = {"precision": "int8", "sample": X, "max_error": 0.01}
    for options in {}, tight, {"precision": "float16"}, {}, tight:
        result = tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "m.onnx", memory=memory, **options)
        files.append([file.read_bytes() for file in result.files])
    assert files[0] == files[3] and files[1] == files[4]


def test_keep_float_covers_the_scopes_below(source, tmp_path):
    _, mapping = lowered(source, tmp_path, "float16", keep_float="block", metadata={"author": "me"})
    kept = dict.fromkeys(["block", "block/a", "block/b"], "float32")
    assert precisions(mapping) == {"first": "float16", **kept, "scores": "float16"}
    assert "kept" in scope(mapping, "block")["precision_reason"]
    assert [(each.key, each.value) for each in onnx.load(tmp_path / "lowered.onnx").metadata_props] == [
        ("author", "me")
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": X[:, :50]}, r"'x' has shape \(256, 50\), but the input takes \(batch=256, 96\)"),
        ({"sample": {"image": X}}, "no array for 'x'"),
        ({"sample": X[:0]}, "no values"),
        ({"sample": X * np.nan, "verify": False}, "NaN"),
        ({"keep_float": ["a"]}, "no such scope. The nearest are 'block/a'"),
        ({"keep_float": ["first", "block", "scores"]}, "nothing to gain.*--keep-float"),
        ({"max_error": 1e-6, "sample": X}, "nothing to gain from int8 within an error of 1e-06.*--max-error"),
        ({"precision": None, "max_error": 0.1}, "precision"),
        ({"precision": None, "keep_float": ["first"]}, "precision"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_earlier_file(options, message, source, tmp_path):
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ExportError, match=message):
        tb_onnx_names.export(source, tmp_path / "model.onnx", **{"precision": "int8"} | options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.onnx": "earlier"}


def test_the_float_graph_is_verified_first(tmp_path):
    source = chain((96,), layers.Dense(96, name="diverged"))
    source.set_weights([weight * np.nan for weight in source.get_weights()])
    with pytest.raises(VerificationError, match="diverged"):
        tb_onnx_names.export(source, tmp_path / "model.onnx", precision="int8")


@pytest.mark.parametrize("last", ["calibrate", "rank", None])
def test_progress_tells_each_step_and_can_cancel(last, source, tmp_path):
    told = []

    def progress(stage):
        told.append(stage)
        if stage == last and isinstance(stage, Step) and stage.done:
            raise KeyboardInterrupt

    options = {"precision": "int8", "sample": X, "max_error": 0.01, "progress": progress}
    if last:
        with pytest.raises(KeyboardInterrupt):
            tb_onnx_names.export(source, tmp_path / "model.onnx", **options)
        assert not list(tmp_path.iterdir())
    else:
        tb_onnx_names.export(source, tmp_path / "model.onnx", **options)
        assert list(dict.fromkeys(told))[-4:] == ["verify", "calibrate", "search", "rank"]
        assert all(0 <= step.done < step.total for step in told if isinstance(step, Step))


@pytest.mark.parametrize(("most_bytes", "files"), [(10_000, 3), (100_000, 2)])
def test_weights_beside_the_file_are_replaced_or_dropped(most_bytes, files, source, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "MOST_BYTES", most_bytes)
    result = tb_onnx_names.export(source, tmp_path / "model.onnx", precision="int8", sample=X)
    assert len(result.files) == len(list(tmp_path.iterdir())) == files
    assert error_on(onnx.load(result.path), source, UNSEEN) < 0.03


def test_a_model_that_draws_random_numbers_is_measured_on_the_same_draws(tmp_path):
    kernel = tf.Variable(normal(96, 96))
    source = tf.function(lambda x: (x + tf.random.normal(tf.shape(x))) @ kernel, [tf.TensorSpec([None, 96], name="x")])
    model, mapping = lowered(source, tmp_path, "int8", sample=X)
    assert {"RandomNormalLike", "QuantizeLinear"} <= set(node_types(model))
    assert mapping["precision"]["error"] > 0
