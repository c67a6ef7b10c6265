import keras
import numpy as np
import onnx
import pytest
from keras import layers
from onnx import helper

import tb_onnx_names
from benchmarks import faults
from tb_onnx_names.cli import main
from tests.support.comparisons import (
    assert_claims_hold,
    causes,
    change_weight,
    claims,
    compared,
    copy_of,
    first_difference,
    from_tf2onnx,
    node_named,
    ours,
    residual,
)
from tests.support.contract import run_onnx
from tests.support.networks import chain, normal, shake


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", faults.KINDS)
def test_a_seeded_fault_is_put_down_to_the_scope_of_its_node(tmp_path, kind, seed):
    model = ours(residual())
    names = [node.output[0] for node in model.graph.node]
    values = run_onnx(model, {"image": normal(1, 8, 8, 3)}, names)
    shapes = {name: value.shape for name, value in zip(names, values, strict=True) if value.dtype == np.float32}
    fault = faults.planted(model, kind, shapes, np.random.default_rng(seed))
    mapping = compared(residual(), fault.model, tmp_path)
    assert first_difference(mapping) == model.graph.node[fault.node].name.rpartition("/")[0], fault.what
    assert not causes(mapping)
    assert mapping["comparison"]["unplaced_nodes"] == 0


def test_what_follows_a_fault_is_placed_and_not_claimed(tmp_path):
    model = copy_of(ours(residual()))
    change_weight(model, "conv/kernel", np.negative)
    change_weight(model, "hidden/bias", lambda bias: bias + 0.5)
    mapping = compared(residual(), model, tmp_path)
    assert (first_difference(mapping), mapping["comparison"]["suspects"]) == ("conv", ["conv", "bn"])
    assert [path for path, tensor in claims(mapping).items() if tensor] == ["stem"]
    assert_claims_hold(residual(), tmp_path / "theirs.onnx", mapping)
    assert [scope["path"] for scope in mapping["scopes"] if scope.get("added_error", 0) > 1e-4] == ["conv", "hidden"]
    (output,) = next(scope["outputs"] for scope in mapping["scopes"] if scope["path"] == "second")
    assert output["counterpart"] and output["check"]["status"] == "failed"
    assert [node["scope"] for node in mapping["nodes"] if node["type"] == "Conv"] == ["stem", "conv", "second"]


def test_one_wrong_value_in_a_weight_is_found(tmp_path):
    model = copy_of(ours(residual()))
    change_weight(
        model, "stem/kernel", lambda kernel: kernel + 0.02 * (np.arange(kernel.size) == 9).reshape(kernel.shape)
    )
    assert first_difference(compared(residual(), model, tmp_path)) == "stem"


def test_a_layer_that_the_file_skips_is_named(tmp_path):
    model = copy_of(ours(residual()))
    node_named(model, "relu/Relu").op_type = "Identity"
    assert first_difference(compared(residual(), model, tmp_path)) == "relu"


def test_a_fault_that_makes_a_later_node_crash_is_named(tmp_path):
    model = copy_of(ours(residual()))
    model.graph.ClearField("value_info")
    conv = node_named(model, "conv/Conv")
    conv.attribute.remove(next(each for each in conv.attribute if each.name in ("pads", "auto_pad")))
    mapping = compared(residual(), model, tmp_path)
    assert first_difference(mapping) == "conv"
    assert "ONNX Runtime fails" in mapping["verification"]["message"]


def test_a_fault_that_fades_before_the_outputs_is_still_found(tmp_path):
    steps = layers.Dense(8, name="first"), layers.Activation("tanh", name="tanh"), layers.Dense(8, name="second")
    model = chain((6,), *steps, layers.Rescaling(1e-6, 1, name="fade"), layers.Dense(3, name="last"))
    theirs = copy_of(ours(model, optimize=False))
    change_weight(theirs, "first/kernel", lambda kernel: kernel * 2)
    mapping = compared(model, theirs, tmp_path)
    assert first_difference(mapping) == "first"
    assert "outputs still agree" in mapping["verification"]["message"]


def test_a_wrong_input_whose_effect_fades_is_still_found(tmp_path):
    steps = [layers.Dense(6, "tanh", name=name) for name in ("first", "second", "third")]
    model = chain((6,), *steps, layers.Rescaling(1e-6, 1, name="fade"), layers.Dense(3, name="last"))
    theirs = copy_of(ours(model, optimize=False))
    node_named(theirs, "second/Gemm").input[0] = "x"
    assert first_difference(compared(model, theirs, tmp_path)) == "second"


def test_a_node_after_the_models_end_is_a_difference(tmp_path):
    model = copy_of(ours(residual()))
    model.graph.node.append(helper.make_node("Softmax", ["scores"], ["probabilities"]))
    model.graph.output[0].name = "probabilities"
    for limit in (None, 0.01):
        mapping = compared(residual(), model, tmp_path, max_error=limit)
        assert first_difference(mapping) == "scores"
        assert "No scope differs" in mapping["verification"]["message"]


def test_another_checkpoint_of_the_run_is_recognized(tmp_path, capfd):
    run = tmp_path / "logs"
    model = chain((4,), *(layers.Dense(4, "tanh", name=name) for name in ("hidden", "middle", "scores")))
    keras.callbacks.TensorBoard(run).set_model(model)
    for epoch in (1, 2, 3):
        shake(model, epoch).save_weights(run / f"epoch-{epoch}.weights.h5")
    old = tb_onnx_names.export(run, tmp_path / "old.onnx", weights=run / "epoch-1.weights.h5", verify=False)
    mapping = compared(run, onnx.load(old.path), tmp_path)
    assert (first_difference(mapping), causes(mapping)) == ("hidden", {"other_checkpoint": ["epoch-1.weights.h5"]})
    assert mapping["comparison"]["unplaced_nodes"] == 0
    assert main(["compare", str(run), str(old.path)]) == 1
    assert "holds the checkpoint 'epoch-1.weights.h5'" in capfd.readouterr().out
    assert main(["compare", str(run), str(old.path), "--weights", str(run / "epoch-1.weights.h5")]) == 0


@pytest.mark.parametrize(("in_file", "remedy"), [(True, "with --averaged"), (False, "with --no-averaged")])
def test_the_moving_averages_and_the_weights_beside_them_are_told_apart(tmp_path, in_file, remedy):
    model = chain((4,), layers.Dense(8, "tanh", name="hidden"), layers.Dense(4, name="scores"))
    model.compile(keras.optimizers.SGD(0.2, use_ema=True, ema_momentum=0.8), "mse")
    for seed in range(3):
        model.train_on_batch(normal(8, 4, seed=seed), normal(8, 4, seed=9))
    saved = tmp_path / "last.keras"
    model.save(saved)
    if in_file:
        model.optimizer.finalize_variable_values(model.trainable_variables)  # Puts the averages into the model.

    mapping = compared(saved, ours(model), tmp_path, averaged=not in_file)
    assert first_difference(mapping) == "hidden"
    (cause,) = mapping["comparison"]["causes"]
    assert cause["kind"] == "other_checkpoint" and remedy in cause["message"]
    assert compared(saved, ours(model), tmp_path, averaged=in_file)["verification"]["status"] == "passed"


def test_other_weights_altogether_are_called_unrelated(tmp_path):
    other = shake(keras.models.clone_model(residual()), 5)
    mapping = compared(residual(), ours(other), tmp_path)
    assert (first_difference(mapping), causes(mapping)) == ("stem", {"unrelated": []})
    assert not any(claims(mapping).values())
    assert [node["scope"] for node in mapping["nodes"] if node["type"] == "Gemm"] == ["hidden", "scores"]


def test_a_dropout_node_in_training_is_recognized(tmp_path):
    model = copy_of(ours(residual()))
    place = list(model.graph.node).index(node_named(model, "second/Conv"))
    model.graph.node.insert(place, helper.make_node("Dropout", ["relu", "rate", "training"], ["dropped"]))
    node_named(model, "second/Conv").input[0] = "dropped"
    constants = {"rate": np.float32(0.5), "training": np.True_}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(a), name) for name, a in constants.items())
    mapping = compared(residual(), model, tmp_path)
    assert (first_difference(mapping), causes(mapping)) == ("drop", {"training_mode": ["drop"]})


def test_a_batch_norm_in_training_is_recognized(tmp_path):
    model = chain(
        (6,), layers.Dense(8, name="first"), layers.BatchNormalization(name="bn"), layers.Dense(3, name="last")
    )
    weights = model.get_weights()
    theirs = from_tf2onnx(model, training=True)
    model.set_weights(weights)
    mapping = compared(model, theirs, tmp_path)
    assert (first_difference(mapping), causes(mapping)) == ("bn", {"training_mode": ["bn"]})
