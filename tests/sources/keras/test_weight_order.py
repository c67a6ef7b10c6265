"""Random nestings, sharing, freezing and naming, saved in every format, against the live model."""

import itertools
import random

import keras
import numpy as np
import onnx
import pytest
import tf_keras

import tb_onnx_names
from tests.support.contract import assert_exports, run_onnx
from tests.support.keras_models import both_generations, chain, floats, log_json, refusal, results, scrambled

FORMATS = {
    keras: ["model.keras", "model.h5", "model.weights.h5"],
    tf_keras: ["model.keras", "model.h5", "model.weights.h5", "weights.h5", "weights.ckpt"],
}


def block_class(k):
    class Block(k.layers.Layer):
        """Makes its own layers, which every load numbers anew."""

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.parts = [k.layers.Dense(4, activation="tanh"), k.layers.BatchNormalization(), k.layers.Dense(4)]

        def build(self, shape):
            for part in self.parts if k is keras else ():
                part.build(shape)

        def call(self, x):
            for part in self.parts:
                x = part(x)
            return x

    return Block


def random_model(k, block, draw):
    """All weights of a kind have one shape, so only the values can show a swap."""
    numbers = itertools.count()

    def named():
        return {"name": f"part{next(numbers)}"} if draw.random() < 0.3 else {}

    def part(depth):
        kind = draw.choice(["dense", "norm", "block", "block"] + ["functional", "sequential"] * (2 - depth))
        if kind == "functional":
            return graph(depth + 1)
        if kind == "sequential":
            return k.Sequential([k.Input((4,)), *(part(depth + 1) for _ in range(2))], **named())
        make = {"dense": lambda **name: k.layers.Dense(4, "tanh", **name), "norm": k.layers.BatchNormalization}
        return make.get(kind, block)(**named())

    def graph(depth):
        x = k.Input((4,))
        towers = [[part(depth) for _ in range(draw.randint(1, 2))] for _ in range(2)]
        if draw.random() < 0.3:
            towers[1].append(towers[0][0])
        ends = []
        for tower in towers:
            ends.append(x)
            for layer in tower:
                ends[-1] = layer(ends[-1])
        model = k.Model(x, k.layers.Subtract()(ends), **named())
        for layer in itertools.chain(*towers):
            if draw.random() < 0.25:
                layer.trainable = False
        return model

    return graph(0)


@both_generations
@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_live_model(k, seed, tmp_path):
    k.backend.clear_session()
    block, data = block_class(k), floats(3, 4)
    model = scrambled(random_model(k, block, random.Random(seed)), seed)
    (want,) = results(model, data)
    for name in FORMATS[k]:
        run = log_json(model, tmp_path / name.replace(".", "_"))
        (model.save_weights if "weights" in name else model.save)(str(run / name))
        result = tb_onnx_names.export(run, tmp_path / "model.onnx", custom_objects={"Block": block})
        (got,) = run_onnx(onnx.load(result.path), {result.mapping["inputs"][0]["name"]: data})
        np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), err_msg=name)


@both_generations
def test_a_frozen_layer_with_layers_of_its_own_is_held_against_keras(k, tmp_path):
    block, data = block_class(k), floats(3, 4)
    base = chain(k, block(), block())
    base.layers[1].trainable = False
    model = chain(k, base)
    model.save(str(tmp_path / "model.h5"))
    options = {"custom_objects": {"Block": block}}
    _, mapping = assert_exports(tmp_path / "model.h5", [data], results(model, data), tmp_path, **options)
    assert "own loader" in mapping["verification"]["reference"]


def test_layers_that_were_frozen_after_the_graph_was_logged_go_by_their_names(tmp_path):
    k, data = tf_keras, floats(3, 4)
    base = chain(k, *(k.layers.Dense(4, "tanh") for _ in range(3)))
    model = chain(k, base)
    run = log_json(model, tmp_path / "run")
    base.layers[1].trainable = False
    model.save_weights(str(run / "weights.h5"))
    _, mapping = assert_exports(run, [data], results(model, data), tmp_path)
    assert mapping["verification"]["reference"] is None
    assert "Their names decided" in mapping["verification"]["no_reference"]


@both_generations
def test_another_order_that_only_made_up_names_show_is_refused(k, tmp_path):
    block = block_class(k)
    model = chain(k, block(name="block"))
    model.layers[1].parts[0].trainable = False
    model.save(str(tmp_path / "model.h5"))
    assert "'block' in another order" in refusal(tmp_path / "model.h5", tmp_path, custom_objects={"Block": block})
