"""An experiment: a run's folder, or a folder with its `train` and `validation` runs, and all below that is its own."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import candidates, events, files, side_files, state_file, steps
from tb_onnx_names.runs.candidates import Boundary, Candidate
from tb_onnx_names.runs.graph_candidates import Graph, graph_file
from tb_onnx_names.runs.side_files import SideFile
from tb_onnx_names.runs.stored import Stamp

PARTS = ("train", "validation")
MOST_FOLDERS = 20_000
MOST_FILES = 1_000_000
_NO_MODELS = re.compile(r"__MACOSX|__pycache__|plugins|temp-\d+|.*(ckpt|variables|\d)_temp(_[0-9a-f]{32})?")
"""Folders of other programs, and those in which TensorFlow assembles a checkpoint or an export."""
_NO_GRAPHS = re.compile(r"(fingerprint|keras_metadata|saved_model|projector_config|.*\.xplane)\.pb(txt)?")


@dataclass
class Holdings:
    """What a search of a folder found."""

    checkpoints: list[Candidate] = field(default_factory=list)
    state_files: list[Stamp] = field(default_factory=list)
    graph_files: list[Graph] = field(default_factory=list)
    side_files: list[SideFile] = field(default_factory=list)
    experiments: list[str] = field(default_factory=list)
    """The other experiments at which the search stopped."""
    outside: list[str] = field(default_factory=list)
    """The labels of links to folders that lie outside the boundary."""


def event_files(folder: str) -> list[Stamp]:
    names = filter(events.is_event_file, files.listing(folder).files)
    return list(filter(None, (files.stamp(files.join(folder, name)) for name in names)))


def is_experiment(folder: str, listing: files.Listing | None = None) -> bool:
    """Whether a folder, or its `train` or `validation` folder, holds event files."""
    listing = listing or files.listing(folder)
    parts = [files.listing(files.join(folder, part)) for part in PARTS if part in listing.folders]
    return any(events.is_event_file(name) for each in [listing, *parts] for name in each.files)


def experiment_of(run: str, roots: tuple[str, ...] | None = None) -> str:
    """The experiment that a run is a part of. It never lies above the folder that the operator gave."""
    above = files.parent(run)
    within_roots = roots is None or any(files.relative(above, root) is not None for root in roots)
    return above if files.name(run) in PARTS and within_roots else run


def enclosing(folder: str, stop: Callable[[str], bool]) -> str | None:
    """The nearest experiment at or above a folder."""
    while not stop(folder):
        if is_experiment(folder):
            return folder
        if folder == files.parent(folder):
            break
        folder = files.parent(folder)
    return None


def search(
    top: str, boundary: Boundary, prefix: str = "", skip: Callable[[str], bool] | None = None, is_brief: bool = False
) -> Holdings:
    """Collects all below `top`, short of other experiments. Each label is `prefix` and the path from `top`.

    A brief search keeps only the last of numbered folders and checkpoints.
    """
    found = Holdings()
    linked: list[Candidate] = []
    for folder, listing, certain in _walk(top, boundary, found, skip, is_brief):
        for kind, path, members in candidates.held_by(folder, listing):
            label = (prefix + (files.relative(path, top) or "")).rstrip("/") or files.name(top)
            is_link = files.name(members[0]) in listing.links
            (linked if is_link else found.checkpoints).append(Candidate(kind, path, members, label, boundary, certain))
        for name in filter(_is_state_or_graph, listing.files):
            path = files.join(folder, name)
            if certain and boundary.holds(path) and (stamp := files.stamp(path)):
                if name == state_file.STATE_FILE:
                    found.state_files.append(stamp)
                else:
                    found.graph_files.append(graph_file(stamp, f"{prefix}{files.relative(path, top)}"))
        found.side_files += _side_files(folder, listing, top, prefix, boundary)
    # `latest.keras`, as a link to one of the others, is no second checkpoint.
    for candidate in candidates.not_among(linked, found.checkpoints):
        candidate.certain &= not _is_neighbours(files.real(candidate.members[0]), top, boundary)
        found.checkpoints.append(candidate)
    candidates.tell_namesakes_apart(found.checkpoints)
    if is_brief:
        last = steps.last_of_each_pattern(each.label for each in found.checkpoints)
        found.checkpoints = [each for each in found.checkpoints if each.label in last]
    return found


def _side_files(folder: str, listing: files.Listing, top: str, prefix: str, boundary: Boundary) -> Iterator[SideFile]:
    for suffix in side_files.SUFFIXES:
        names = [name for name in listing.files if name.endswith(suffix)]
        for name in names[: side_files.MOST_LISTED]:
            path = files.join(folder, name)
            if name not in listing.links or boundary.holds(path):
                yield SideFile(path, f"{prefix}{files.relative(path, top)}", boundary)


def _is_state_or_graph(name: str) -> bool:
    return name == state_file.STATE_FILE or (name.endswith((".pb", ".pbtxt")) and not _NO_GRAPHS.fullmatch(name))


def _walk(
    top: str, boundary: Boundary, found: Holdings, skip: Callable[[str], bool] | None, is_brief: bool
) -> Iterator[tuple[str, files.Listing, bool]]:
    """Yields each folder once, with whether it is certainly the experiment's, and notes in `found` where it stops.

    Links are followed last, so that a folder that has two names is known by its real one.
    """
    real_top = files.real(top)
    pending, seen, file_count = deque([(top, real_top, True)]), set(), 0
    while pending:
        folder, real, certain = pending.popleft()
        if real in seen:
            continue
        seen.add(real)
        listing = files.listing(folder)
        is_own = folder == top or (files.parent(folder) == top and files.name(folder) in PARTS)
        if not is_own and is_experiment(folder, listing):
            found.experiments.append(folder)
            continue
        file_count += len(listing.files)
        if len(seen) + len(pending) > MOST_FOLDERS or file_count > MOST_FILES:
            raise ExportError(
                f"'{files.name(top)}' holds more than {MOST_FOLDERS:,} folders or {MOST_FILES:,} files. That is too "
                "many to search for weights. Name the checkpoint with --weights, or move the data out of the run's "
                "folder."
            )
        yield folder, listing, certain
        for name in sorted(_subfolders(folder, listing, is_brief), reverse=True):
            path = files.join(folder, name)
            if skip and skip(path):
                continue
            if name not in listing.links:
                pending.appendleft((path, files.join(real, name), certain))
            elif files.relative(real_top, target := files.real(path)) is not None:
                continue  # it leads back up
            elif boundary.holds(target):
                is_part = folder == top and name in PARTS
                pending.append((path, target, certain and (is_part or not _is_neighbours(target, top, boundary))))
            elif is_experiment(path):
                found.experiments.append(path)
            else:
                found.outside.append(files.relative(path, top) or name)


def _subfolders(folder: str, listing: files.Listing, is_brief: bool) -> list[str]:
    """Those that may hold checkpoints. The parts of a model do not, but a SavedModel may share its folder."""
    model = candidates.folder_model(folder, listing)
    if model and model.named_kind != "saved_model":
        return []
    parts = candidates.SAVED_MODEL_FOLDERS if model else ()
    names = steps.last_of_each_pattern(listing.folders) if is_brief else listing.folders
    return [name for name in names if name not in parts and not _NO_MODELS.fullmatch(name)]


def _is_neighbours(target: str, top: str, boundary: Boundary) -> bool:
    """Whether a link's target belongs to another experiment than `top`."""
    owner = enclosing(target, stop=lambda folder: not boundary.holds(folder))
    own = [files.real(top), *(files.real(files.join(top, part)) for part in PARTS)]
    return owner is not None and owner not in own
