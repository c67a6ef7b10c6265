"""Works out what a user's path points at: a run, an experiment, a folder of checkpoints, a model or a graph."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.runs import candidates, events, experiment, files, pairing, refusals, state_file
from tb_onnx_names.runs.candidates import Boundary, Candidate
from tb_onnx_names.runs.graphs import GRAPH_SUFFIXES, Graph, GraphFile
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.model import WHOLE_MODELS, Stored
from tb_onnx_names.runs.run import Run

AnyPath = str | os.PathLike[str]
_LEVELS_UP = 4
"""How far above a file its experiment may lie."""


def describe(run: AnyPath, roots: Iterable[AnyPath] | None = None, model_dirs: Iterable[AnyPath] = ()) -> Run:
    """`roots` are TensorBoard's log folders, and `model_dirs` where else weights may lie."""
    folder, given_roots = files.normal(run), _normal(roots)
    paths = filter(None, (files.relative(folder, root) for root in given_roots or ()))
    label = min(paths, key=len, default=files.name(folder))
    home = experiment.experiment_of(folder, given_roots)
    return Run(Inventory(label, folder, home, given_roots or (), _normal(model_dirs) or ()))


def select(
    source: AnyPath,
    options: Options,
    *,
    roots: Iterable[AnyPath] | None = None,
    model_dirs: Iterable[AnyPath] = (),
    need_weights: bool = True,
) -> Stored:
    """Chooses the graph and the weights for one export. A preview, with `need_weights=False`, takes what there is."""
    inventory, given = _open(os.fspath(source), _normal(roots), _normal(model_dirs) or ())
    if options.weights:
        given = _weights(options, inventory)
        if given.contents.kind in WHOLE_MODELS and not given.contents.damage and not _may_replace(given, inventory):
            raise ExportError(
                f"'{given.label}' is a whole model, and not the one that '{inventory.label}' describes. "
                "Export it by itself, or give --weights a checkpoint of this model."
            )
    return pairing.pair(inventory, options, given, need_weights).stored(inventory)


def _open(typed: str, roots: tuple[str, ...] | None, model_dirs: tuple[str, ...]) -> tuple[Inventory, Candidate | None]:
    if not typed or "\0" in typed:
        raise ExportError(f"{typed!r} is not a path. Give a run's folder, or a model's file or folder.")
    path = _owner(files.normal(typed))
    is_folder = files.is_folder(path)
    if roots is None and is_folder and files.name(path) not in experiment.PARTS:
        path = files.real(path)
    folder = path if is_folder else files.parent(path)
    inventory = Inventory(typed, folder, folder, roots or (), model_dirs)
    if is_folder and experiment.is_experiment(path):
        return replace(inventory, experiment=experiment.experiment_of(path, roots)), None
    inventory = _in_its_experiment(inventory, roots)
    is_graph = path.lower().endswith(GRAPH_SUFFIXES) and not candidates.kind_by_name(path)
    if is_graph and (stamp := files.stamp(path)):
        graph = Graph(GraphFile(stamp, files.name(path)))
        if graph.damage:
            raise ExportError(graph.damage)
        saved_with = _checkpoint_at(path, inventory) if path.endswith(".meta") else None
        return replace(inventory, given_graph=graph, within=None), saved_with
    if given := _checkpoint_at(path, inventory):
        if given.is_whole and not given.contents.damage:
            return replace(inventory, given_model=given), given
        return replace(inventory, given_graph=inventory.meta_graph(given)), given
    if not is_folder:
        raise _not_a_model(typed, path)
    return _folder(inventory, path, roots), None


def _owner(path: str) -> str:
    """The folder or checkpoint that a file stands for."""
    name = files.name(path)
    if name in candidates.SAVED_MODEL_FILES or name == state_file.STATE_FILE or events.is_event_file(name):
        return files.parent(path) if files.stamp(path) else path
    if name == "model.json" and files.name(files.parent(files.parent(path))) == candidates.LOGGED_MODELS:
        return files.parent(path)
    return candidates.shard_list_of(path)


def _in_its_experiment(inventory: Inventory, roots: tuple[str, ...] | None) -> Inventory:
    """Weights that lie in an experiment take its graph, and their label from it."""
    folder = inventory.run

    def too_far(above: str) -> bool:
        if roots is not None and all(files.relative(above, root) is None for root in roots):
            return True
        return (files.relative(folder, above) or "").count("/") >= _LEVELS_UP

    run = experiment.enclosing(folder, stop=too_far)
    if run is None:
        return inventory
    return replace(inventory, run=run, experiment=experiment.experiment_of(run, roots), within=folder)


def _folder(inventory: Inventory, folder: str, roots: tuple[str, ...] | None) -> Inventory:
    """A folder that is no run: checkpoints, or a log folder."""
    holdings = inventory.holdings
    if len(holdings.experiments) == 1 and not holdings.checkpoints:
        (only,) = holdings.experiments
        label = files.join(inventory.label, files.relative(only, folder) or "")
        return Inventory(label, only, only, roots or (folder,), inventory.model_dirs)
    if holdings.experiments:
        runs = sorted(files.join(inventory.label, files.relative(each, folder) or "") for each in holdings.experiments)
        models = [files.join(inventory.label, files.relative(each.path, folder) or "") for each in holdings.checkpoints]
        raise ExportError(f"'{inventory.label}' holds more than one run or model. Name one of {listed(runs + models)}.")
    if not holdings.checkpoints and not holdings.graph_files and not holdings.outside:
        raise ExportError(
            f"'{inventory.label}' holds no event files, models or checkpoints. Give a run's folder, or a model's file."
        )
    return inventory


def _checkpoint_at(path: str, inventory: Inventory) -> Candidate | None:
    """The checkpoint that the user named. Naming it allows it, with the folder that it is a link into."""
    if files.is_folder(path) and not files.stamp(path + ".index"):
        found = candidates.folder_model(path, files.listing(path))
    else:
        folder, wanted = files.parent(path), (path, state_file.prefix_of(path))
        found = next((each for each in candidates.in_folder(folder, files.listing(folder)) if each[1] in wanted), None)
        if not found and files.stamp(path) and candidates.looks_like_keras(path):
            found = candidates.kind_by_name(path) or "hdf5_weights", path, (path,)
    if not found:
        return None
    kind, path, members = found
    own = [files.real(files.parent(members[0])), files.parent(files.real(members[0]))]
    label = files.relative(path, inventory.experiment) or files.name(path)
    return Candidate(kind, path, members, label, Boundary(tuple(dict.fromkeys([*own, *inventory.boundary.folders]))))


def _weights(options: Options, inventory: Inventory) -> Candidate:
    """`weights` is a path, or a label as refusals list them: a path from the experiment's folder."""
    typed = options.weights or ""
    for place in [] if "\0" in typed else [typed, files.join(inventory.experiment, typed)]:
        path = _owner(files.normal(place))
        if given := _checkpoint_at(path, inventory):
            return given
        if files.is_folder(path):
            return _newest_in(path, typed, inventory, options)
    with_label = (each for each in inventory.holdings.checkpoints if typed in (each.label, files.name(each.path)))
    if len(matches := list(with_label)) == 1:
        return matches[0]
    known = [each.label for each in inventory.holdings.checkpoints if each.contents.kind]
    remedy = f"'{inventory.label}' has {listed(known)}." if known else "Give a model, a weights file or its prefix."
    raise ExportError(f"There is no checkpoint '{typed}' to take weights from. {remedy}")


def _may_replace(whole: Candidate, inventory: Inventory) -> bool:
    """A run's stored models are the user's to pick. A file that was named as the source must stay the model."""
    architecture = whole.contents.architecture
    if inventory.given_graph:
        return architecture is not None and architecture == inventory.given_graph.facts.architecture
    return not inventory.given_model or architecture == inventory.given_model.contents.architecture


def _newest_in(folder: str, typed: str, inventory: Inventory, options: Options) -> Candidate:
    there = replace(inventory, within=folder, given_model=None)
    there.graphs, there.keras_model = inventory.graphs, inventory.keras_model
    newest = pairing.finalists(there, options.signature) or [
        each for each in there.holdings.checkpoints if each.contents.kind
    ]
    if not newest:
        raise ExportError(f"The folder '{typed}' holds no checkpoint. Give --weights a model, or a weights file.")
    if len(newest) > 1:
        raise refusals.several_checkpoints(typed, newest)
    return newest[0]


def _not_a_model(typed: str, path: str) -> ExportError:
    if not files.stamp(path):
        return ExportError(f"'{typed}' does not exist. Give a run's folder, or a model's file or folder.")
    if path.lower().endswith((".pt", ".pth")):
        return refusals.foreign(typed, "PyTorch")
    if path.lower().endswith(".onnx"):
        return ExportError(f"'{typed}' is an ONNX file already. `tb-onnx-names import` brings it into TensorFlow.")
    return ExportError(
        f"'{typed}' is no kind of model that can be exported. Give a run's folder, a SavedModel, a checkpoint, "
        "or a .keras, .h5, .pb, .pbtxt or .meta file."
    )


def _normal(paths: Iterable[AnyPath] | None) -> tuple[str, ...] | None:
    return None if paths is None else tuple(map(files.normal, paths))
