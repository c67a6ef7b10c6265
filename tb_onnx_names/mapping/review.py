"""Finds the names that the user did not choose, each with the line of code that would name it."""

import re
from collections.abc import Iterator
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
    r"(MultiHead|Group(ed)?Query)Attention|Bidirectional|LSTM|GRU|SimpleRNN|ConvLSTM[123]D|RandAugment|AugMix"
)
_GENERATED_INPUT = re.compile(r"(input_layer|keras_tensor|Placeholder(WithDefault)?)(_\d+)*|(inputs?|args)(_\d+)+")
_GENERATED_OUTPUT = re.compile(r"output(_\d+)+|(Identity|keras_tensor)(_\d+)*")
_COMPUTES_NOTHING = frozenset(
    {"Const", "Identity", "IdentityN", "NoOp", "Placeholder", "ReadVariableOp", "VarHandleOp", "Variable", "VariableV2"}
)
_LAYER_FOR_OP = {"AddV2": "Add", "Sub": "Subtract", "Mul": "Multiply", "ConcatV2": "Concatenate", "Relu": "ReLU"}


class Finding(TypedDict):
    kind: Literal["unnamed", "unscoped", "renamed"]
    target: Literal["scope", "input", "output", "op"]
    names: list[str]
    """One scope path, input or output, or all the ops outside any scope."""
    message: str
    code: str
    """The line of Python that would name it."""


def review(mapping: ModelMapping) -> list[Finding]:
    """An imported model has no findings: no line of the user's code makes its names."""
    if mapping["direction"] == "import":
        return []
    keras = "Keras" in mapping["source"]["kind"] or any("type" in scope for scope in mapping["scopes"])
    scopes = list(_scopes(mapping))
    unnamed = {finding["names"][0] for finding in scopes if finding["kind"] == "unnamed"}
    return [*_inputs(mapping, keras), *_outputs(mapping, keras, unnamed), *scopes, *_unscoped(mapping, keras)]


def _scopes(mapping: ModelMapping) -> Iterator[Finding]:
    paths = {scope["path"] for scope in mapping["scopes"]}
    closed = {scope["path"] for scope in mapping["scopes"] if _CLOSED_LAYERS.fullmatch(scope.get("type", ""))}
    of_one_op = {op["name"] for op in mapping["ops"] if _is_named_for_its_type(op)}
    for scope in mapping["scopes"]:
        path = scope["path"]
        if not closed.isdisjoint(scopes_down_to(path.rpartition("/")[0])):
            continue
        if _is_unnamed(scope):
            message = f"'{path}' has the name that a layer gets when it is given none."
            yield Finding(kind="unnamed", target="scope", names=[path], message=message, code=_layer_code(scope))
        # A layer's path is exactly what the user wrote. Only TensorFlow's scopes are numbered behind their back.
        elif (
            "type" not in scope
            and path not in of_one_op
            and (first := _without_number(path)) in paths
            and first != path
        ):
            message = f"TensorFlow renamed a second '{first}' to '{path}', to keep it unique."
            code = 'with tf.name_scope("a_name_of_its_own"):'
            yield Finding(kind="renamed", target="scope", names=[path], message=message, code=code)


def _is_unnamed(scope: ScopeEntry) -> bool:
    leaf = scope["path"].rpartition("/")[2]
    stem = _without_number(leaf)
    if _PLAINLY_GENERATED.fullmatch(stem):
        return True
    if stem.replace("_", "") != scope.get("type", "").replace("_", "").lower() or not stem:
        return False
    # `encoder`, for the user's class `Encoder`, is a name of their choosing. `encoder_1` is a count.
    return stem != leaf or bool(_ORDINARY_WORDS.fullmatch(stem))


def _is_named_for_its_type(op: OpEntry) -> bool:
    """`concat_1` is a `ConcatV2`. TensorFlow itself puts such an op's constants in a scope of that name."""
    stem = _without_number(op["name"].rpartition("/")[2]).replace("_", "").lower()
    return stem in (re.sub(r"v\d$", "", op["type"].lower()), "zeros", "ones", "truediv", "stack")


def _layer_code(scope: ScopeEntry) -> str:
    stem = _without_number(scope["path"].rpartition("/")[2])
    guess = re.sub(r"(?<=\d)d", "D", "".join(word.capitalize() for word in stem.split("_")))
    layer = scope.get("type", guess).replace("Functional", "Model")
    return f'{layer}(..., name="your_name")' if layer.isidentifier() else 'Lambda(..., name="your_name")'


def _inputs(mapping: ModelMapping, keras: bool) -> Iterator[Finding]:
    for name in (port["name"] for port in mapping["inputs"]):
        leaf = name.rpartition("/")[2]
        # Keras 2 names a Sequential model's input after its first layer.
        after_layer = leaf.endswith("_input") and _PLAINLY_GENERATED.fullmatch(_without_number(leaf[: -len("_input")]))
        if not after_layer and not _GENERATED_INPUT.fullmatch(leaf):
            continue
        if leaf.startswith("Placeholder"):
            code = 'tf.compat.v1.placeholder(dtype, shape, name="your_name")'
        elif keras or not leaf.startswith(("args", "inputs")):
            code = 'keras.Input(shape, name="your_name")'
        else:
            code = 'tf.TensorSpec(shape, dtype, name="your_name")'
        message = f"The input '{name}' has a generated name."
        yield Finding(kind="unnamed", target="input", names=[name], message=message, code=code)


def _outputs(mapping: ModelMapping, keras: bool, unnamed_scopes: set[str]) -> Iterator[Finding]:
    generated = {op["name"] for op in mapping["ops"] if _is_named_for_its_type(op)}
    for port in mapping["outputs"]:
        name, op = port["name"], port["tensor"].rpartition(":")[0]
        leaf = name.rpartition("/")[2]
        after_op = name == op and op in generated
        after_scope = port["scope"] in unnamed_scopes and leaf == port["scope"].rpartition("/")[2]
        if not (after_op or after_scope or name in unnamed_scopes or _GENERATED_OUTPUT.fullmatch(leaf)):
            continue
        if keras:
            code = 'keras.Model(inputs, {"your_name": output})'
        elif after_op or "1.x" in mapping["source"]["kind"]:
            code = 'tf.identity(output, name="your_name")'
        else:
            code = 'return {"your_name": output}'
        message = f"The output '{name}' has a generated name."
        yield Finding(kind="unnamed", target="output", names=[name], message=message, code=code)


def _unscoped(mapping: ModelMapping, keras: bool) -> Iterator[Finding]:
    # The op that gives an output its name belongs outside: a scope would become part of that name.
    outputs = {port["name"] for port in mapping["outputs"]}
    types = {
        op["name"]: op["type"]
        for op in mapping["ops"]
        if not op["scope"]
        and op["type"] not in _COMPUTES_NOTHING
        and op.get("fate") not in ("folded", "removed")
        and op["name"] not in outputs
    }
    if not types:
        return
    name, kind = next(iter(types.items()))
    if not keras:
        code = 'with tf.name_scope("your_name"):'
    elif kind in _LAYER_FOR_OP:
        code = f'keras.layers.{_LAYER_FOR_OP[kind]}(name="your_name")  # in place of {name!r}'
    else:
        code = f'YourLayer(name="your_name")  # a layer whose call() computes {name!r}'
    message = f"{listed(types, 4)} {'lies' if len(types) == 1 else 'lie'} outside any scope."
    yield Finding(kind="unscoped", target="op", names=list(types), message=message, code=code)


def _without_number(name: str) -> str:
    stem, _, number = name.rpartition("_")
    return stem if stem and number.isdecimal() else name
