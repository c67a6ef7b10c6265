"""Works out what a user's path points at: a run, an experiment, a folder of checkpoints, a model or a graph."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.runs import candidates, experiment, files, pairing, refusals
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.given import checkpoint_at, given_weights, owner
from tb_onnx_names.runs.graph_candidates import GRAPH_SUFFIXES, graph_file
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.remote import one_look
from tb_onnx_names.runs.run import Run
from tb_onnx_names.runs.stored import Stored

AnyPath = str | os.PathLike[str]
_LEVELS_UP = 4
"""How far above a file its experiment may lie."""


def describe(run: AnyPath, roots: Iterable[AnyPath] | None = None, model_dirs: Iterable[AnyPath] = ()) -> Run:
    """`roots` are TensorBoard's log folders, and `model_dirs` where else weights may lie."""
    folder, given_roots = files.normal(run), None if roots is None else tuple(map(files.normal, roots))
    paths = filter(None, (files.relative(folder, root) for root in given_roots or ()))
    label = min(paths, key=len, default=files.name(folder))
    home = experiment.experiment_of(folder, given_roots)
    return Run(Inventory(label, folder, home, given_roots or (), tuple(map(files.normal, model_dirs))))


@one_look()
def select(source: AnyPath, options: Options, *, need_weights: bool = True) -> Stored:
    """Chooses the graph and the weights for one export. A preview, with `need_weights=False`, takes what there is."""
    inventory, given = _open(os.fspath(source))
    if options.weights:
        given = given_weights(options, inventory)
    return pairing.pair(inventory, options, given, need_weights).stored(inventory, options.signature)


def _open(typed: str) -> tuple[Inventory, Candidate | None]:
    """What there is to choose among for a source, and the checkpoint if the source itself is one."""
    if not typed or "\0" in typed:
        raise ExportError(f"{typed!r} is not a path. Give a run's folder, or a model's file or folder.")
    path = owner(files.normal(typed))
    is_folder = files.is_folder(path)
    if is_folder and files.name(path) not in experiment.PARTS:
        path = files.real(path)
    folder = path if is_folder else files.parent(path)
    inventory = Inventory(typed, folder, folder)
    if is_folder and experiment.is_experiment(path):
        return replace(inventory, experiment=experiment.experiment_of(path)), None
    inventory = _in_its_experiment(inventory)
    is_graph = path.lower().endswith(GRAPH_SUFFIXES) and not candidates.kind_by_name(path)
    if is_graph and (stamp := files.stamp(path)):
        graph = graph_file(stamp, files.name(path))
        if graph.facts.damage:
            raise ExportError(graph.facts.damage)
        saved_with = checkpoint_at(path, inventory) if path.endswith(".meta") else None
        return replace(inventory, given_graph=graph, within=None), saved_with
    if given := checkpoint_at(path, inventory):
        if given.is_whole and not given.contents.damage:
            return replace(inventory, given_model=given), given
        return replace(inventory, given_graph=inventory.meta_graph(given)), given
    if not is_folder:
        raise _not_a_model(typed, path)
    return _folder(inventory, path), None


def _in_its_experiment(inventory: Inventory) -> Inventory:
    """Weights that lie in an experiment take its graph, and their label from it."""
    folder = inventory.run

    def too_far(above: str) -> bool:
        return (files.relative(folder, above) or "").count("/") >= _LEVELS_UP

    run = experiment.enclosing(folder, stop=too_far)
    if run is None:
        return inventory
    return replace(inventory, run=run, experiment=experiment.experiment_of(run), within=folder)


def _folder(inventory: Inventory, folder: str) -> Inventory:
    """A folder that is no run: checkpoints, or a log folder."""
    holdings = inventory.holdings

    def as_typed(path: str) -> str:
        return files.join(inventory.label, files.relative(path, folder) or "")

    if len(holdings.experiments) == 1 and not holdings.checkpoints:
        (only,) = holdings.experiments
        return Inventory(as_typed(only), only, only, (folder,))
    if len(holdings.experiments) == 1:
        checkpoints = [as_typed(each.path) for each in holdings.checkpoints]
        raise ExportError(
            f"'{inventory.label}' holds the run '{as_typed(holdings.experiments[0])}', and outside that run "
            f"{listed(checkpoints)}. Name the run, or a whole model. To use a checkpoint from outside the run, "
            "name the run and choose the checkpoint with --weights."
        )
    if holdings.experiments:
        held = sorted(map(as_typed, holdings.experiments)) + [as_typed(each.path) for each in holdings.checkpoints]
        raise ExportError(f"'{inventory.label}' holds more than one run or model. Name one of {listed(held)}.")
    if not holdings.checkpoints and not holdings.graph_files and not holdings.outside:
        raise ExportError(
            f"'{inventory.label}' holds no event files, models or checkpoints. Give a run's folder, or a model's file."
        )
    return inventory


def _not_a_model(typed: str, path: str) -> ExportError:
    if not files.stamp(path):
        return ExportError(f"'{typed}' does not exist. Give a run's folder, or a model's file or folder.")
    if path.lower().endswith((".pt", ".pth")):
        return refusals.foreign(typed, "PyTorch")
    if path.lower().endswith(".onnx"):
        return ExportError(f"'{typed}' is an ONNX file already. `tb-onnx-names import` brings it into TensorFlow.")
    return ExportError(
        f"'{typed}' is not a kind of model that can be exported. Give a run's folder, a SavedModel, a checkpoint, "
        "or a .keras, .h5, .pb, .pbtxt or .meta file."
    )
