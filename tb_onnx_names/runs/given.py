"""The checkpoint that a user's path names, as the source or as the option `weights`."""

import os
from dataclasses import replace

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.runs import candidates, events, files, pairing, refusals, state_file
from tb_onnx_names.runs.candidates import Boundary, Candidate
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.stored import WHOLE_MODELS


def given_weights(options: Options, inventory: Inventory) -> Candidate:
    given = _weights(options, inventory)
    if given.contents.kind in WHOLE_MODELS and not given.contents.damage and not _may_replace(given, inventory):
        raise ExportError(
            f"'{given.label}' is a whole model, and not the one that '{inventory.label}' describes. "
            "Export it by itself, or give --weights a checkpoint of this model."
        )
    return given


def owner(path: str) -> str:
    """The folder or checkpoint that a file stands for."""
    name = files.name(path)
    if name in candidates.SAVED_MODEL_FILES or name == state_file.STATE_FILE or events.is_event_file(name):
        return files.parent(path) if files.stamp(path) else path
    if name == "model.json" and files.name(files.parent(files.parent(path))) == candidates.LOGGED_MODELS:
        return files.parent(path)
    return candidates.shard_list_of(path)


def checkpoint_at(path: str, inventory: Inventory) -> Candidate | None:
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
    places = [typed] if os.path.isabs(typed) else [typed, files.join(inventory.experiment, typed)]
    paths = [owner(files.normal(place)) for place in places if "\0" not in place]
    paths = [path for path in paths if checkpoint_at(path, inventory) or files.is_folder(path)]
    is_from_here = typed.replace(os.sep, "/").partition("/")[0] in (".", "..")
    if len(set(map(files.real, paths))) > 1 and not is_from_here:
        raise ExportError(
            f"Both the current folder and '{inventory.label}' hold a '{typed}'. Give --weights './{typed}' for the "
            f"first, or '{paths[1]}' for the second."
        )
    if paths:
        return checkpoint_at(paths[0], inventory) or _newest_in(paths[0], typed, inventory, options)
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
