import tensorflow as tf

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, results


@both_generations
def test_a_layer_reads_the_mean_and_variance_of_a_normalization(k, tmp_path):
    class Restoring(k.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.norm = k.layers.Normalization(name="norm")

        def build(self, shape):
            self.norm.build(shape)

        def call(self, x):
            return tf.tanh(self.norm(x)) * tf.sqrt(self.norm.variance) + self.norm.mean

    layer, x = Restoring(name="restore"), floats(3, 4)
    model = chain(k, layer)
    layer.norm.adapt(floats(50, 4) * 5 + 20)
    model.save(str(tmp_path / "model.keras"))
    for source in model, tmp_path / "model.keras":
        _, mapping = assert_exports(source, [x], results(model, x), tmp_path, custom_objects={"Restoring": Restoring})
        assert {each["name"] for each in mapping["variables"]} == {"restore/norm/mean", "restore/norm/variance"}
