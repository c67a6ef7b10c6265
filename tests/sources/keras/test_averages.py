"""Each moving average goes to its own variable. What `fit` ends on is the expected result."""

import keras
import pytest
import tf_keras

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.sources.keras import averages
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, refusal, results

X = floats(8, 4)
AVERAGING = {"use_ema": True, "ema_momentum": 0.8}


def fitted(k, model, optimizer, path, trainable_when_saved=None):
    """Saves the model in the last epoch, before `fit` puts the averages in."""

    def save(epoch, logs):
        before = [layer.trainable for layer in model.layers[1:]]
        for flags, does_save in (trainable_when_saved or before, True), (before, False):
            for layer, flag in zip(model.layers[1:], flags, strict=True):
                layer.trainable = flag
            if does_save:
                model.save(str(path))

    model.compile(optimizer, "mse")
    model.fit(X, X[:, :1], batch_size=1, verbose=0, callbacks=[k.callbacks.LambdaCallback(on_epoch_end=save)])
    return path


def square_layers(k, *trainable):
    return chain(k, *(k.layers.Dense(4, "tanh", trainable=flag) for flag in trainable))


@both_generations
def test_a_single_weight_under_a_schedule_gets_its_average_and_not_its_momentum(k, tmp_path):
    model = chain(k, k.layers.Dense(1, use_bias=False))
    optimizer = k.optimizers.Adam(k.optimizers.schedules.ExponentialDecay(0.05, 10, 0.9), **AVERAGING)
    path = fitted(k, model, optimizer, tmp_path / "model.keras")
    assert_exports(path, [X], results(model, X), tmp_path, averaged=True)


@pytest.mark.parametrize(
    ("k", "name", "scales_loss"),
    [(keras, "Nadam", False), (keras, "Adafactor", False), (keras, "AdamW", True), (tf_keras, "AdamW", True)],
)
def test_optimizers_that_keep_other_state(k, name, scales_loss, tmp_path):
    model, optimizer = square_layers(k, False, True, True), getattr(k.optimizers, name)(0.05, **AVERAGING)
    if scales_loss:
        optimizer = k.mixed_precision.LossScaleOptimizer(optimizer)
    path = fitted(k, model, optimizer, tmp_path / "model.keras")
    _, mapping = assert_exports(path, [X], results(model, X), tmp_path, averaged=True)
    assert mapping["verification"]["reference"].endswith("own loader and an eager call")


@both_generations
@pytest.mark.parametrize("in_training", [(False, True), (True, True)])
def test_averages_of_layers_that_were_frozen_since_are_refused(k, in_training, tmp_path):
    optimizer = k.optimizers.SGD(0.05, **AVERAGING)
    path = fitted(k, square_layers(k, *in_training), optimizer, tmp_path / "model.keras", (True, False))
    assert "not of the layers that are trainable" in refusal(path, tmp_path, averaged=True)


@both_generations
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_averages_that_we_mixed_up_fail_against_keras_own_optimizer(k, name, tmp_path, monkeypatch):
    def with_biases_swapped(*args, choose=averages.choose):
        found = choose(*args)
        _, one, _, other = found
        return found | {one: found[other], other: found[one]}

    path = fitted(k, square_layers(k, True, True), k.optimizers.Adam(0.05, **AVERAGING), tmp_path / name)
    monkeypatch.setattr(averages, "choose", with_biases_swapped)
    with pytest.raises(VerificationError):
        tb_onnx_names.export(path, tmp_path / "model.onnx", averaged=True)
