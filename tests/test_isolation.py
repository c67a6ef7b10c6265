import random
import threading
import warnings

import pytest
import tensorflow as tf

import tb_onnx_names
from tests.support.keras_models import both_generations, chain


@both_generations
def test_the_callers_random_stream_is_left_as_it_was(k, tmp_path):
    model = chain(k, k.layers.Dropout(0.1), k.layers.LSTM(3), shape=(5, 4))
    model.save(str(tmp_path / "model.keras"))
    before = random.getstate()
    tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "model.onnx")
    tb_onnx_names.log_model(model, tmp_path / "run")
    assert random.getstate() == before


@both_generations
def test_other_threads_warn_and_draw_as_before(k, tmp_path):
    drawn = []

    def elsewhere():
        warnings.warn("from another thread", stacklevel=1)
        drawn.append(random.randint(0, 10**9))

    class Noisy(k.layers.Layer):
        def call(self, x):
            warnings.warn("from the model", stacklevel=1)
            thread = threading.Thread(target=elsewhere)
            thread.start()
            thread.join()
            return x * 2

    with pytest.warns(UserWarning):
        model = chain(k, Noisy())
    drawn.clear()
    random.seed(3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        tb_onnx_names.export(model, tmp_path / "model.onnx")
        assert warnings.filters == filters
    assert {str(each.message) for each in caught} == {"from another thread"}
    stream = random.Random(3)
    assert drawn == [stream.randint(0, 10**9) for _ in drawn]


def test_the_users_code_may_reset_the_warnings(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([2])])
    def double(x):
        warnings.resetwarnings()
        return x * 2

    assert tb_onnx_names.export(double, tmp_path / "model.onnx").mapping["verification"]["status"] == "passed"
