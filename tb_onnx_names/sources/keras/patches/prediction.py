"""What `model.predict` computes for one batch, as code that can be traced."""

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks
from tb_onnx_names.sources.keras.structures import Nest


def has_own_predict(model: Layer) -> bool:
    """Whether its class overrides `predict` itself, in another way than keras-hub's tasks do."""
    return _overrides(model, "predict") and not _preprocesses(model)


def may_differ_from_call(model: Layer) -> bool:
    return _overrides(model, "predict") or _overrides(model, "predict_step")


def predict(model: Layer, batch: Nest) -> Nest:
    if _preprocesses(model):
        return model.predict_step(model.preprocess_samples(batch))
    with Hooks() as hooks:
        hooks.add("*.Model.predict", lambda original, inner, x, *args, **kwargs: inner.predict_step(x))
        return model.predict(batch)


def _preprocesses(model: Layer) -> bool:
    """keras-hub's `predict` maps this method over a `tf.data` pipeline, which cannot be traced."""
    return hasattr(model, "preprocess_samples") and type(model).predict.__module__.startswith(
        ("keras_hub", "keras_nlp")
    )


def _overrides(model: Layer, method: str) -> bool:
    return generations.is_model(model) and not generations.is_builtin(getattr(type(model), method))
