"""The checkpoint that a user's path names, as the source or as the option `weights`."""

import os
from contextlib import suppress
from dataclasses import replace

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.runs import candidates, events, files, fitting, refusals, state_file, tensor_bundle
from tb_onnx_names.runs.candidates import Boundary, Candidate, Found
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.logged_models import LOGGED_MODELS, MODEL_FILE
from tb_onnx_names.runs.stored import WHOLE_MODELS


def given_weights(options: Options, inventory: Inventory) -> Candidate:
    """The checkpoint that the option `weights` names. It may not put another model in the place of the source."""
    given = _weights(options, inventory)
    if given.contents.kind in WHOLE_MODELS and not given.contents.damage and not _may_replace(given, inventory):
        raise ExportError(
            f"'{given.label}' is a whole model, and not the same model as '{inventory.label}'. "
            f"Export it by itself, or choose a checkpoint of '{inventory.label}' with --weights."
        )
    return given


def owner(path: str) -> str:
    """The folder or checkpoint that a file stands for."""
    name = files.name(path)
    # `checkpoint` may be the prefix of a checkpoint as well as the file that names the newest.
    is_state_file = name == state_file.STATE_FILE and not files.stamp(path + ".index")
    if is_state_file or name in candidates.SAVED_MODEL_FILES or events.is_event_file(name):
        return files.parent(path) if files.stamp(path) else path
    if name == MODEL_FILE and files.name(files.parent(files.parent(path))) == LOGGED_MODELS:
        return files.parent(path)
    return candidates.shard_list_of(path)


def checkpoint_at(path: str, inventory: Inventory) -> Candidate | None:
    """The checkpoint that the user named. Naming it allows it, with the folder that it is a link into."""
    found = _at(path)
    if not found:
        return None
    kind, path, members = found
    own = [files.real(files.parent(members[0])), files.parent(files.real(members[0]))]
    label = files.relative(path, inventory.experiment) or files.name(path)
    return Candidate(kind, path, members, label, Boundary(tuple(dict.fromkeys([*own, *inventory.boundary.folders]))))


def _at(path: str) -> Found | None:
    """A folder that is no model gives way to a TensorFlow checkpoint whose prefix is the folder's name."""
    if not files.is_folder(path):
        return _in_file(path)
    if model := candidates.folder_model(path, files.listing(path)):
        return model
    return _in_file(path) if files.stamp(path + ".index") else None


def _in_file(path: str) -> Found | None:
    """The checkpoint that a file is, or is a part of. An HDF5 file that the user names may have any extension."""
    folder = files.parent(path)
    for found in candidates.in_folder(folder, files.listing(folder)):
        if found.path in (path, state_file.prefix_of(path)) and found.named_kind != "old_tf_checkpoint":
            return found
    if not (stamp := files.stamp(path)):
        return None
    if named_kind := candidates.kind_by_name(path):
        return Found(named_kind, path, (path,))
    with suppress(OSError), files.opened(path) as file:
        if file.read(4) == b"\x89HDF":
            return Found("hdf5_weights", path, (path,))
        if tensor_bundle.is_table(stamp) and not path.endswith(".index"):
            return Found("old_tf_checkpoint", path, (path,))
    return None


def _weights(options: Options, inventory: Inventory) -> Candidate:
    """`weights` is a path, or a label as refusals list them: a path from the experiment's folder."""
    typed = options.weights or ""
    paths = _existing_paths(typed, inventory)
    is_from_here = typed.replace(os.sep, "/").partition("/")[0] in (".", "..")
    if len(set(map(files.real, paths))) > 1 and not is_from_here:
        raise ExportError(
            f"Both the current folder and '{inventory.label}' hold a '{typed}'. Give --weights './{typed}' for the "
            f"first, or '{paths[1]}' for the second."
        )
    if paths:
        return checkpoint_at(paths[0], inventory) or _newest_in(paths[0], typed, inventory, options)
    matches = [each for each in inventory.holdings.checkpoints if typed in (each.label, files.name(each.path))]
    matches = [each for each in matches if each.contents.kind]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise refusals.several_checkpoints(inventory.label, matches)
    known = [each.label for each in inventory.checkpoints]
    remedy = f"'{inventory.label}' has {listed(known)}." if known else "Give a model, a weights file or its prefix."
    raise ExportError(f"There is no checkpoint '{typed}' to take weights from. {remedy}")


def _existing_paths(typed: str, inventory: Inventory) -> list[str]:
    """The checkpoints and folders that a path leads to: from the current folder, and then from the experiment's."""
    if "\0" in typed:
        return []
    places = [typed]
    if not os.path.isabs(typed) and "://" not in typed:
        places.append(files.join(inventory.experiment, typed))
    paths = [owner(files.normal(place)) for place in places]
    return [path for path in paths if checkpoint_at(path, inventory) or files.is_folder(path)]


def _may_replace(whole: Candidate, inventory: Inventory) -> bool:
    """A run's stored models are the user's to pick. A file that was named as the source must stay the model."""
    architecture = whole.contents.architecture
    if inventory.given_graph:
        return architecture is not None and architecture == inventory.given_graph.facts.architecture
    return not inventory.given_model or whole.is_same_model(inventory.given_model)


def _newest_in(folder: str, typed: str, inventory: Inventory, options: Options) -> Candidate:
    """The newest checkpoint of a folder that `weights` names, judged against the source's graphs."""
    there = replace(inventory, within=folder, given_model=None)
    # These are cached properties. Setting them keeps the folder's own graphs from being looked for.
    there.versions, there.keras_model = inventory.versions, inventory.keras_model
    newest = fitting.finalists(there, options.signature) or there.checkpoints
    if not newest:
        raise ExportError(f"The folder '{typed}' holds no checkpoint. Give --weights a model, or a weights file.")
    if len(newest) > 1:
        raise refusals.several_checkpoints(typed, newest)
    return newest[0]
