"""Calls a model eagerly, as its user would, and makes a `Reference` of that. No patch is active here."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tb_onnx_names.program import execute, same_draws, tf_private
from tb_onnx_names.program.program import NoReference, Reference, Tensors
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.arguments import Arguments
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import overridden
from tb_onnx_names.sources.keras.structures import Nest, leaves, specs_in, with_leaves, with_specs
from tb_onnx_names.sources.keras.trace import Traced, cause_of

Arrays = list[np.ndarray]


@dataclass(frozen=True)
class Fed:
    """Stands for a tensor among the arguments."""

    values: np.ndarray
    dtype: str


class Request(NamedTuple):
    """One call, as plain data that can go to another process. A layer is told by its position among all layers."""

    layer: int | None
    """The model or sub-model whose method is called. None for a function."""
    method: str
    arguments: Arguments
    states: dict[int, Arrays]
    keep: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives what to keep of each layer's results. Without it they are not recorded."""
    in_graph: bool = False
    """Whether TensorFlow traces the call, as it does in `fit`."""
    same_draws: bool = False
    """Whether it is traced, and given the random numbers that the Program is given."""


class Answer(NamedTuple):
    results: Arrays
    """In the order of `tf.nest.flatten`."""
    states: Arrays
    calls: dict[int, list[Arrays]]


def answer(model: Callable[..., Nest], layers: Sequence[Layer], request: Request) -> Answer:
    calls: dict[int, list[Arrays]] = defaultdict(list)
    if request.layer is not None:
        model = layers[request.layer]

    def recorded(position: int, call: Callable[..., Nest], *args: object, **kwargs: object) -> Nest:
        result = call(*args, **kwargs)
        if request.keep and tf.executing_eagerly():
            tensors = [each for each in tf.nest.flatten(result) if isinstance(each, tf.Tensor)]
            calls[position].append([request.keep(execute.as_array(tensor)) for tensor in tensors])
        return result

    try:
        with tf_private.eager_mode(), tf.device("/CPU:0"), ExitStack() as recording:
            if request.method not in ("call", "predict"):
                for layer in filter(_trains_by_default, layers):
                    recording.enter_context(overridden(layer, call=partial(_at_inference, layer.call)))
            for position, layer in enumerate(layers if request.keep else ()):
                recording.enter_context(overridden(layer, call=partial(recorded, position, layer.call)))
            states = [variable for position in request.states for variable in tf.nest.flatten(layers[position].states)]
            for variable, values in zip(states, tf.nest.flatten(list(request.states.values())), strict=True):
                variable.assign(tf.cast(values, variable.dtype))
            results = [each for each in tf.nest.flatten(_call(model, request)) if each is not None]
            return Answer(_arrays(results), _arrays(states), dict(calls))
    except Exception as error:  # This is the user's code.
        raise NoReference(f"An eager call of the model fails: {cause_of(error)}.") from error


def _trains_by_default(layer: Layer) -> bool:
    """Augmentation does. `call` tells every layer that it is inference, but another method has no way to."""
    training = inspect.signature(layer.call).parameters.get("training")
    return training is not None and training.default is True


def _at_inference(call: Callable[..., Nest], *args: object, **kwargs: object) -> Nest:
    return call(*args, **kwargs | {"training": False})


def _call(model: Callable[..., Nest], request: Request) -> Nest:
    tensors = (
        execute.as_tensor(leaf.values, tf.as_dtype(leaf.dtype)) if isinstance(leaf, Fed) else leaf
        for _, leaf in leaves(request.arguments)
    )
    positional, keywords = with_leaves(request.arguments, tensors)
    if request.method == "predict":
        return _predict(model, positional, keywords, request.in_graph)
    if request.method != "call":
        method = getattr(model, request.method)
        model = getattr(method, "python_function", method)  # A `tf.function` would keep another trace.
    elif generations.is_a(model, "Layer") and not generations.takes_training_by_position(model, len(positional)):
        keywords = keywords | {"training": False}
    if request.same_draws:
        return same_draws.call(model, *positional, **keywords)
    if request.in_graph:
        signature = getattr(model, "input_signature", None)
        return tf.function(getattr(model, "python_function", model), signature)(*positional, **keywords)
    return model(*positional, **keywords)


def _predict(model: Layer, positional: Sequence[Nest], keywords: dict[str, Nest], in_graph: bool) -> Nest:
    """Eagerly first, as `call` is. TensorFlow's optimizer rounds a graph differently, enough to change a detection."""
    # It prints a progress bar unless it is told not to, but one of the user's may take no such argument.
    if generations.takes_keyword(model.predict, "verbose"):
        keywords = keywords | {"verbose": 0}
    if not in_graph:
        # Some steps run only in a graph, such as one with `tf.gradients`.
        with suppress(Exception), overridden(model, _run_eagerly=True, predict_function=None):
            return model.predict(*positional, **keywords)
    return model.predict(*positional, **keywords)


def _arrays(values: Sequence[object]) -> Arrays:
    return [execute.as_array(tf.convert_to_tensor(value)) for value in values]


class EagerReference:
    """Translates between the tensors of a traced Program and the arguments and results of the model's code."""

    def __init__(self, traced: Traced, layers: Sequence[Layer], ask: Callable[[Request], Callable[[], Answer]]) -> None:
        """`ask` starts a call, and gives a function that waits for its answer."""
        self._traced, self._ask = traced, ask
        self._positions = {id(layer): position for position, layer in enumerate(layers)}
        self._begun: tuple[Tensors, Callable[[], Answer]] | None = None

    def reference(self, description: str) -> Reference:
        return Reference(
            description,
            self._traced.program,
            self.outputs,
            self.inner,
            self.begin,
            self.traced_outputs,
            with_same_draws=self.with_same_draws,
        )

    def begin(self, feeds: Tensors) -> None:
        self._begun = feeds, self._ask(self._request(feeds))

    def outputs(self, feeds: Tensors) -> Arrays:
        begun, self._begun = self._begun, None
        if begun and all(np.array_equal(begun[0][name], values) for name, values in feeds.items()):
            return self._in_order(begun[1]())
        return self._in_order(self._ask(self._request(feeds))())

    def traced_outputs(self, feeds: Tensors) -> Arrays:
        return self._in_order(self._ask(self._request(feeds)._replace(in_graph=True))())

    def with_same_draws(self, feeds: Tensors) -> Arrays:
        if self._traced.method == "predict":
            raise NoReference("The model's own predict cannot be given its random numbers.")
        return self._in_order(self._ask(self._request(feeds)._replace(same_draws=True))())

    def inner(self, feeds: Tensors) -> Tensors:
        return self.everything(feeds, np.asarray)[1]

    def everything(self, feeds: Tensors, keep: Callable[[np.ndarray], np.ndarray]) -> tuple[Arrays, Tensors]:
        """The outputs, and what `keep` makes of each layer's results."""
        answer = self._ask(self._request(feeds)._replace(keep=keep))()
        traced_calls = defaultdict(list)
        for layer, tensors in self._traced.calls:
            traced_calls[self._positions.get(id(layer), -1)].append(tensors)
        values: dict[str, np.ndarray] = {}
        for position, ours in traced_calls.items():
            theirs = answer.calls.get(position, [])
            # A layer in a loop is traced once and called many times.
            if list(map(len, ours)) != list(map(len, theirs)):
                continue
            for tensors, arrays in zip(ours, theirs, strict=True):
                values |= {names[0]: array for names, array in zip(tensors, arrays, strict=True) if len(names) == 1}
        return self._in_order(answer), values

    def _request(self, feeds: Tensors) -> Request:
        by_port = {port.name: feeds[port.tensor.name] for port in self._traced.program.inputs}
        batch = next((len(values) for values in by_port.values() if values.ndim), 1)
        fed = []
        for spec in specs_in(self._traced.arguments):
            values = by_port.pop(str(spec.name), None)
            if values is None:  # It only feeds a loss, so it is no input of the program.
                values = np.zeros([size if isinstance(size, int) else batch for size in spec.shape or ()])
            fed.append(Fed(values, str(spec.dtype)))
        remaining, states = iter(by_port.values()), {}
        for layer in self._traced.stateful:
            states[self._positions[id(layer)]] = [next(remaining) for _ in tf.nest.flatten(layer.states)]
        layer = None if self._traced.layer is None else self._positions[id(self._traced.layer)]
        return Request(layer, self._traced.method, with_specs(self._traced.arguments, iter(fed)), states)

    def _in_order(self, answer: Answer) -> Arrays:
        places = [place for place in tf.nest.flatten(self._traced.result) if place is not None]
        if len(places) != len(answer.results):
            return answer.results  # The check reports that their number differs.
        by_place = dict(zip(places, answer.results, strict=True))
        return [by_place[place] for place in sorted(places)] + answer.states
