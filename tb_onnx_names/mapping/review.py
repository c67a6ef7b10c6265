"""Finds the names that the user did not choose, each with the line of code that would name it.

A user who follows all the lines once gets an empty review. For that, no two lines suggest the same name, and following
one never uncovers another finding.
"""

import json
import re
from collections.abc import Iterator
from itertools import count, groupby
from typing import Literal, TypedDict

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import ModelMapping, OpEntry, ScopeEntry, scopes_down_to

# Names that nobody gives to a scope by hand. They count even where the source does not know a scope's layer.
_PLAINLY_GENERATED = re.compile(
    r"((einsum|ternary)_)?dense|sequential|functional|lambda|tf_op_layer_\w+|tf\.[\w.]+|(\w+_)?re_lu|time_distributed"
    r"|(batch|layer|group|unit|rms|spectral)_normalization|(multi_head|grouped_query)_attention|group_query_attention"
    r"|((separable_|depthwise_)?conv|conv_lstm|(global_)?(adaptive_)?(max|average)_pooling|zero_padding|cropping"
    r"|up_sampling|spatial_dropout)[123]d(_transpose)?"
)
# Keras's other defaults are also what people call a scope, so they count only on a layer of that very class.
_ORDINARY_WORDS = re.compile(
    r"activation|activity_regularization|add|(additive_)?attention|(alpha_|gaussian_)?dropout|average|bidirectional"
    r"|category_encoding|center_crop|concatenate|discretization|dot|elu|embedding|flatten|gaussian_noise|identity"
    r"|(gru|lstm|(simple_)?rnn)(_cell)?|(integer|string)_lookup|masking|maximum|minimum|model|multiply|normalization"
    r"|permute|random_\w+|repeat_vector|rescaling|reshape|resizing|softmax|subtract|hashing|hashed_crossing"
    r"|(aug|cut)_mix|mix_up|auto_contrast|rand_augment|equalization|solarization|(mel|stft)_spectrogram|pipeline"
    r"|text_vectorization|reversible_embedding|stacked_rnn_cells|(flax|jax|tfsm)_layer|torch_module_wrapper"
    r"|mosaic|max_num_bounding_boxes|contrast_limited_adaptive_histogram_equalization"
)
# These make and name the layers inside them, which the user cannot reach.
_CLOSED_LAYERS = re.compile(
    r"(Cached)?(MultiHead|Group(ed)?Query)Attention|Bidirectional|LSTM|GRU|SimpleRNN|ConvLSTM[123]D|RandAugment|AugMix"
)
# A subclass of Keras's attention shows by these layers, beside which Keras makes an unnamed softmax and dropout.
_PARTS_OF_ATTENTION = ("query", "key", "value", "attention_output")
# What keras.applications and keras-hub call their models. A stored model holds no better sign of who wrote it.
_LIBRARY_MODELS = re.compile(
    r"mobilenet(v2)?_\d\.\d\d_\w+|MobileNet(V2)?|Mobile[Nn]etV3(Small|Large)|convnext_(tiny|small|base|x?large)"
    r"|densenet(121|169|201)|efficientnet(b\d|v2-\w+)|inception_(v3|resnet_v2)|nasnet_(large|mobile)|NASNet"
    r"|resnet(50|101|152)(v2)?|vgg1[69]|xception"
    r"|(al|distil_|ro|xlm_ro|de)?berta?(_v3)?_(backbone|text_classifier|masked_lm)(_\d+)?"
    r"|(res_net|dense_net|mobile_net|efficient_net|vgg|vi_t|csp_net)_(backbone|image_classifier)(_\d+)?"
    r"|(gpt2|gemma\d?|llama\d?|mistral|opt|phi3|qwen\d?|bloom|falcon)_(backbone|causal_lm)(_\d+)?"
)
_GENERATED_INPUT = re.compile(r"(input_layer|keras_tensor|Placeholder(WithDefault)?)(_\d+)*|(inputs?|args)(_\d+)+")
_GENERATED_OUTPUT = re.compile(r"output(_\d+)+|(Identity|keras_tensor)(_\d+)*")
_COMPUTES_NOTHING = frozenset(
    {"Const", "Identity", "IdentityN", "NoOp", "Placeholder", "ReadVariableOp", "VarHandleOp", "Variable", "VariableV2"}
)
_ADDED_BY_OPTIONS = ("InputForm", "OutputForm")
"""They give a port another layout or type, and are no part of the user's code."""
_LAYER_FOR_OP = {
    "Add": "Add",
    "AddV2": "Add",
    "Sub": "Subtract",
    "Mul": "Multiply",
    "ConcatV2": "Concatenate",
    "Relu": "ReLU",
}


class Finding(TypedDict):
    kind: Literal["unnamed", "unscoped", "renamed"]
    target: Literal["scope", "input", "output", "op"]
    names: list[str]
    """One scope path, input or output, or ops that follow each other outside any scope."""
    message: str
    code: str
    """The line of Python that would name it."""


def review(mapping: ModelMapping) -> list[Finding]:
    """An imported model has no findings: no line of the user's code makes its names."""
    if mapping["direction"] == "import":
        return []
    if mapping["direction"] == "compare":
        mapping = _with_the_models_ports(mapping)
    names = _fresh_names()
    if _LIBRARY_MODELS.fullmatch(mapping["name"]):
        return list(_in_a_library(mapping, names))
    inputs = [_input(name, next(names)) for name in _generated_inputs(mapping)]
    outputs = [_output(name, mapping, next(names)) for name in _generated_outputs(mapping)]
    return [*inputs, *outputs, *_scopes(mapping, names), *_unscoped(mapping, names)]


def _with_the_models_ports(mapping: ModelMapping) -> ModelMapping:
    """A comparison lists the file's inputs and outputs, whose names the user's code did not make."""
    changed = mapping.copy()
    for key in ("inputs", "outputs"):
        changed[key] = [port | {"name": port["paired_with"]} for port in mapping[key] if "paired_with" in port]
    return changed


def _fresh_names() -> Iterator[str]:
    """They skip `your_name_1`, which the next review would take for TensorFlow's numbering of `your_name`."""
    yield "your_name"
    for number in count(2):
        yield f"your_name_{number}"


def _in_a_library(mapping: ModelMapping, names: Iterator[str]) -> Iterator[Finding]:
    """The user cannot edit the model's code, but can give its inputs and outputs other names in the export."""
    targets: dict[Literal["input", "output"], list[str]]
    targets = {"input": _generated_inputs(mapping), "output": _generated_outputs(mapping)}
    for target, generated in targets.items():
        for name in generated:
            message = f"The {target} '{name}' has a generated name. For a library's model, rename it in the export."
            code = f'tb_onnx_names.export(..., rename={{{json.dumps(name, ensure_ascii=False)}: "{next(names)}"}})'
            yield Finding(kind="unnamed", target=target, names=[name], message=message, code=code)


def _scopes(mapping: ModelMapping, names: Iterator[str]) -> Iterator[Finding]:
    paths = {scope["path"] for scope in mapping["scopes"]}
    closed = {scope["path"] for scope in mapping["scopes"] if _is_closed(scope)}
    of_one_op = {op["name"] for op in mapping["ops"] if _is_named_for_its_type(op)}
    repeats = _repeats(paths)
    for scope in mapping["scopes"]:
        path = scope["path"]
        ancestors = scopes_down_to(path.rpartition("/")[0])
        if not closed.isdisjoint(ancestors) or _is_made_by_attention(path, paths):
            continue
        if _is_unnamed(scope):
            message = f"The layer '{path}' has a generated name."
            code = f'{_layer_class(scope)}(..., name="{next(names)}")'
            yield Finding(kind="unnamed", target="scope", names=[path], message=message, code=code)
        # A layer's path is exactly what the user wrote. Only TensorFlow's scopes are numbered behind their back.
        elif path in repeats and "type" not in scope and path not in of_one_op:
            message = f"The name '{_without_number(path)}' was taken, so TensorFlow called this scope '{path}'."
            code = f'with tf.name_scope("{next(names)}"):'
            yield Finding(kind="renamed", target="scope", names=[path], message=message, code=code)


def _repeats(paths: set[str]) -> set[str]:
    """TensorFlow counts `layer`, `layer_1`, `layer_2` without a gap. A number after a gap is the user's own."""
    repeats = set()
    for path in paths:
        number = 1
        while f"{path}_{number}" in paths:
            repeats.add(f"{path}_{number}")
            number += 1
    return repeats


def _is_closed(scope: ScopeEntry) -> bool:
    """Whether a library makes the layers inside this scope, so that the user cannot name them."""
    leaf = _leaf(scope["path"])
    return bool(_CLOSED_LAYERS.fullmatch(scope.get("type", "")) or _LIBRARY_MODELS.fullmatch(leaf))


def _is_made_by_attention(path: str, paths: set[str]) -> bool:
    parent, _, leaf = path.rpartition("/")
    is_attention = all(f"{parent}/{part}" in paths for part in _PARTS_OF_ATTENTION)
    return is_attention and _without_number(leaf) in ("softmax", "dropout")


def _is_unnamed(scope: ScopeEntry) -> bool:
    leaf = _leaf(scope["path"])
    stem = _without_number(leaf)
    if _PLAINLY_GENERATED.fullmatch(stem):
        return True
    if "type" not in scope or stem.replace("_", "") != _letters(scope["type"]):
        return False
    # `encoder`, for the user's class `Encoder`, is a name of their choosing. `encoder_1` is a count.
    return stem != leaf or bool(_ORDINARY_WORDS.fullmatch(stem))


def _is_named_for_its_type(op: OpEntry) -> bool:
    """`concat_1` is a `ConcatV2`. TensorFlow itself puts such an op's constants in a scope of that name."""
    stem = _letters(_without_number(_leaf(op["name"])))
    unversioned_type = re.sub(r"v\d$", "", op["type"].lower())
    return stem in (unversioned_type, "zeros", "ones", "truediv", "stack")


def _layer_class(scope: ScopeEntry) -> str:
    """The class to write in the line that names this layer."""
    layer = scope.get("type") or _class_by_default_name(_leaf(scope["path"]))
    if layer == "Functional":
        return "Model"
    # Keras 2 wraps a bare TensorFlow call, such as `tf.nn.relu`, in a layer that takes no name.
    if layer == "TFOpLambda" or not layer.isidentifier():
        return "Lambda"
    return layer


def _class_by_default_name(name: str) -> str:
    """`max_pooling2d_3` gives `MaxPooling2D`."""
    camel_case = "".join(word.capitalize() for word in _without_number(name).split("_"))
    return re.sub(r"(?<=\d)d", "D", camel_case).replace("ReLu", "ReLU")


def _is_keras(mapping: ModelMapping) -> bool:
    return "Keras" in mapping["source"]["kind"] or any("type" in scope for scope in mapping["scopes"])


def _generated_inputs(mapping: ModelMapping) -> list[str]:
    generated = []
    for port in mapping["inputs"]:
        leaf = _leaf(port["name"])
        # Keras 2 names a Sequential model's input after its first layer.
        layer = _without_number(leaf.removesuffix("_input")) if leaf.endswith("_input") else ""
        if _GENERATED_INPUT.fullmatch(leaf) or _PLAINLY_GENERATED.fullmatch(layer):
            generated.append(port["name"])
    return generated


def _input(name: str, new_name: str) -> Finding:
    leaf = _leaf(name)
    spec = f'tf.TensorSpec(shape, dtype, name="{new_name}")'
    if leaf.startswith("Placeholder"):
        code = f'tf.compat.v1.placeholder(dtype, shape, name="{new_name}")'
    elif leaf.startswith(("args", "inputs")):
        code = f"{spec}  # in the input_signature"
    elif re.fullmatch(r"input(_\d+)+", leaf):
        # Keras 2 gives such names to the inputs of a subclassed model too.
        code = f'keras.Input(shape, name="{new_name}")  # for a subclassed model: input_signature=[{spec}]'
    else:
        code = f'keras.Input(shape, name="{new_name}")'
    message = f"The input '{name}' has a generated name."
    return Finding(kind="unnamed", target="input", names=[name], message=message, code=code)


def _generated_outputs(mapping: ModelMapping) -> list[str]:
    names = {port["name"] for port in mapping["outputs"]}
    unnamed_ops = {op["name"] for op in mapping["ops"] if op["name"] in names and _is_named_for_its_type(op)}
    unnamed_layers = {_leaf(scope["path"]) for scope in mapping["scopes"] if _is_unnamed(scope)}
    generated = []
    for port in mapping["outputs"]:
        name, op = port["name"], port["tensor"].rpartition(":")[0]
        leaf = _leaf(name)
        if (name == op and op in unnamed_ops) or leaf in unnamed_layers or _GENERATED_OUTPUT.fullmatch(leaf):
            generated.append(name)
    return generated


def _output(name: str, mapping: ModelMapping, new_name: str) -> Finding:
    if _is_keras(mapping):
        code = f'outputs = {{"{new_name}": output}}  # given to keras.Model, or returned by call()'
    elif "1.x" in mapping["source"]["kind"]:
        code = f'tf.identity(output, name="{new_name}")  # outside any scope'
    else:
        code = f'return {{"{new_name}": output}}'
    message = f"The output '{name}' has a generated name."
    return Finding(kind="unnamed", target="output", names=[name], message=message, code=code)


def _unscoped(mapping: ModelMapping, names: Iterator[str]) -> Iterator[Finding]:
    """A finding for each stretch of ops, since TensorFlow would number a scope that is entered twice."""
    # The op that the user named as an output belongs outside: a scope would become part of that name.
    named_outputs = {port["name"] for port in mapping["outputs"]} - set(_generated_outputs(mapping))
    working = [
        op
        for op in mapping["ops"]
        if op["type"] not in _COMPUTES_NOTHING
        and op["type"] not in _ADDED_BY_OPTIONS
        and op.get("fate") not in ("folded", "removed")
        and op["name"] not in named_outputs
    ]
    is_keras = _is_keras(mapping)
    for scope, stretch in groupby(working, key=lambda op: op["scope"]):
        if scope:
            continue
        ops = list(stretch)
        op_names = [op["name"] for op in ops]
        message = f"{listed(op_names, 4)} {'lies' if len(ops) == 1 else 'lie'} outside any scope."
        code = _layer_for(ops, next(names)) if is_keras else f'with tf.name_scope("{next(names)}"):'
        yield Finding(kind="unscoped", target="op", names=op_names, message=message, code=code)


def _layer_for(ops: list[OpEntry], name: str) -> str:
    """A layer serves in a subclassed model as in a functional one, where a name scope has no effect."""
    if len(ops) == 1 and ops[0]["type"] in _LAYER_FOR_OP:
        return f'keras.layers.{_LAYER_FOR_OP[ops[0]["type"]]}(name="{name}")  # in place of {ops[0]["name"]!r}'
    return f'YourLayer(name="{name}")  # a layer whose call() computes {"it" if len(ops) == 1 else "them"}'


def _leaf(path: str) -> str:
    return path.rpartition("/")[2]


def _letters(name: str) -> str:
    """The same for `layer_normalization` and `LayerNormalization`."""
    return name.replace("_", "").lower()


def _without_number(name: str) -> str:
    stem, _, number = name.rpartition("_")
    return stem if stem and number.isdecimal() else name
