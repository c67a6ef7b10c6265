"""The classes and functions of Keras and TensorFlow that a stored model may name without trust. Nothing is imported."""

import inspect
import re
import sys
from functools import cache
from typing import Any

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.patches.table import private

_MATHEMATICS = re.compile(
    r"""
    (tf_)?keras\.src\.(activations|ops|losses)\b
    | tensorflow\.python\.ops\.(signal|ragged|linalg)\.
    | tensorflow\.python\.ops\.(gen_)?
        (math|array|nn|image|linalg|clip|sort|special_math|string|bitwise|manip|embedding|bincount|random
        |stateless_random|spectral|sparse|check)
        (_ops|_impl|_ops_impl|_ops_stack|_impl_distribute)$
    | tensorflow\.python\.ops\.(weak_tensor_ops|tensor_\w+_overrides?)$
    | tensorflow\.python\.framework\.tensor_conversion$
    """,
    re.VERBOSE,
)
"""The modules whose functions only compute."""
_NOT_MATHEMATICS = ("get", "serialize", "deserialize", "immutable_const")
"""The exceptions in those modules, which look up other code or read a file."""
_PARTS = re.compile(
    r"(tf_)?keras\.src\.(layers|ops|models|engine|applications|legacy\.layers|initializers|regularizers|constraints|losses"
    r"|dtype_policies|quantizers|mixed_precision\.policy|utils\.feature_space)\b"
)
"""The modules whose classes make up a model. The wrappers of other files and frameworks lie elsewhere."""
_HOMES = (
    *("layers", "initializers", "regularizers", "constraints", "losses", "mixed_precision", "models"),
    *("src.models.functional", "src.engine.functional", "src.layers.core.tf_op_layer", "src.engine.base_layer"),
    *("src.applications.convnext", "src.applications.inception_resnet_v2", "src.legacy.layers", "src.layers"),
)
"""Where in Keras a class is looked for, since older files name no module, or one that has moved since."""


@cache
def builtin_class(generation: int, module: str, name: str) -> Any:
    """None unless it is one of the classes of Keras that make up a model. `module` may be empty."""
    if module and module.partition(".")[0] not in generations.PACKAGES.values():
        return None
    homes = [f"{generations.PACKAGES[generation]}.{home}" for home in _HOMES]
    for place in [module, *homes] if module else homes:
        found = _attribute(generation, place, name)
        if inspect.isclass(found) and _PARTS.match(found.__module__):
            return found
    return None


def builtin_function(generation: int, module: str, name: str) -> Any:
    """None unless it is a function of Keras or TensorFlow that only computes."""
    found = _attribute(generation, module, name)
    return found if only_computes(found) else None


def only_computes(function: Any) -> bool:
    """Whether it is one of the mathematical functions of Keras or TensorFlow."""
    if not inspect.isfunction(function) or function.__name__ in _NOT_MATHEMATICS:
        return False
    # Of Keras 2's backend, the functions that take tensors can be dispatched.
    is_backend = function.__module__ == "tf_keras.src.backend" and hasattr(function, "_tf_fallback_dispatchers")
    return is_backend or bool(_MATHEMATICS.match(function.__module__ or ""))


def operation_module(name: str) -> str | None:
    """The module of `keras.ops` that has a class of this name."""
    for family in "numpy", "nn", "math", "core", "image", "linalg":
        module = f"keras.src.ops.{family}"
        if inspect.isclass(_attribute(3, module, name)):
            return module
    return None


def tensorflow_symbol(name: str) -> Any:
    """What Keras 2 means by `math.add`."""
    return private("tensorflow.python.util.tf_export.get_symbol_from_name")(name)


def _attribute(generation: int, module: str, name: str) -> Any:
    """`module.name`, if that module is imported already. Keras 2 may call its package `keras` or `tf_keras`."""
    if module.partition(".")[0] in generations.PACKAGES.values():
        module = re.sub(r"^\w+", generations.PACKAGES[generation], module)
    public = private("keras.src.api_export.get_symbol_from_name")(f"{module}.{name}") if generation == 3 else None
    return public or getattr(sys.modules.get(module), "__dict__", {}).get(name)
