"""Finds the moving averages that a checkpoint holds beside a graph's weights, and takes those or the raw ones."""

from collections.abc import Mapping

import numpy as np

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import op_of
from tb_onnx_names.program.program import Op
from tb_onnx_names.sources.graphs.binding import Slot
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.tf_checkpoint import TensorFile


def chosen_slots(
    graph: StoredGraph, slots: Mapping[str, Slot], checkpoint: TensorFile, averaged: bool | None
) -> dict[str, Slot]:
    """Where to read each variable that has a moving average. `slots` are where the graph itself would read them."""
    averages = {**checkpoint.averages, **_kept_by_the_graph(graph, checkpoint)}
    raw_of = {average: raw for raw, found in averages.items() for average in found}
    in_use = {slot.key for slot in slots.values()}
    raw: dict[str, Slot] = {}
    for name, slot in slots.items():
        # A graph for evaluation may have a saver that loads each average into the variable itself.
        is_itself = stem(name) == stem(checkpoint.entries[slot.key].name)
        key = slot.key if is_itself else raw_of.get(slot.key, slot.key)
        # A model that reads a variable and its average too, as a student and a teacher, has made its own choice.
        if key in averages and (key != slot.key or in_use.isdisjoint(averages[key])):
            raw[name] = slot._replace(key=key)

    if averaged is None and any(_differs(checkpoint, slot.key, averages[slot.key]) for slot in raw.values()):
        raise ChoiceError(
            f"'{checkpoint.label}' holds moving averages beside the raw weights, and they differ. Choose the averages "
            "with --averaged, or the raw weights with --no-averaged.",
            "averaged",
            [True, False],
        )
    if not averaged:
        return raw
    if unclear := [checkpoint.entries[slot.key].name for slot in raw.values() if len(averages[slot.key]) != 1]:
        raise ExportError(
            f"'{checkpoint.label}' does not tell which of its moving averages belongs to {listed(unclear)}. Save one "
            "average for each variable, under names that do not repeat, or take the raw weights with --no-averaged."
        )
    return {name: slot._replace(key=averages[slot.key][0]) for name, slot in raw.items()}


def _differs(checkpoint: TensorFile, key: str, averages: list[str]) -> bool:
    return len(averages) != 1 or not np.array_equal(checkpoint.read(key), checkpoint.read(averages[0]))


def _kept_by_the_graph(graph: StoredGraph, checkpoint: TensorFile) -> dict[str, list[str]]:
    """Shadow variables of any name, by their update: `shadow -= (shadow - variable) * (1 - decay)`."""
    found: dict[str, list[str]] = {}
    for shadow, uses in graph.uses.items():
        for variable in dict.fromkeys(_followed_by(graph, shadow, use) for use in uses):
            if variable in checkpoint.entries and shadow in checkpoint.entries:
                found.setdefault(variable, []).append(shadow)
    return found


def _followed_by(graph: StoredGraph, shadow: str, use: Op) -> str:
    """The variable that this use of `shadow` moves it towards, or ""."""
    if use.type not in ("AssignSub", "AssignSubVariableOp"):
        return ""
    step = graph.made_by.get(use.inputs[1])
    if step is None or step.type != "Mul":
        return ""
    for factor in map(graph.made_by.get, step.inputs):
        if factor and factor.type == "Sub" and _variable_behind(graph, factor.inputs[0]) == shadow:
            return _variable_behind(graph, factor.inputs[1])
    return ""


def _variable_behind(graph: StoredGraph, tensor: str) -> str:
    """The name of the variable whose value a tensor is, or ""."""
    while (op := graph.made_by.get(tensor)) and op.type in ("Identity", "ReadVariableOp", "Switch"):
        tensor = op.inputs[0]
    return op_of(tensor) if op and op.type == "Variable" else ""
