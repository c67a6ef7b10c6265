"""The runs that the tab offers. A request names one by an id, which only leads to a run that TensorBoard lists."""

import os
from collections.abc import Iterable

from tb_onnx_names.errors import ExportError
from tb_onnx_names.plugin.run_view import RunView, run_id
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.runs import files
from tb_onnx_names.runs.experiment import event_files


def find(names: Iterable[str], wanted: str, settings: Settings) -> RunView:
    name = next((name for name in names if run_id(name) == wanted), None)
    if name is None or not (folder := _folder(name, settings)):
        raise ExportError("That run is no longer in the log folder. Choose another.")
    return RunView(name, folder, settings)


def listed_runs(names: Iterable[str], settings: Settings) -> list[RunView]:
    """One run stands for each experiment: `train` if it has one, and `validation` only if it has no other."""
    entries = [RunView(name, folder, settings) for name in names if (folder := _folder(name, settings))]
    entries.sort(key=lambda entry: {"train": 0, "validation": 2}.get(files.name(entry.folder), 1))
    firsts: dict[str, RunView] = {}
    kept = []
    for entry in entries:
        if entry.imported:
            kept.append(entry)
            continue
        # The first run offers the graphs of the others too, except those that share a name with one of its own.
        first = firsts.setdefault(entry.run.experiment, entry)
        if first is entry or (entry.graph_names & first.graph_names):
            kept.append(entry)
    return sorted(kept, key=lambda entry: entry.name)


def _folder(name: str, settings: Settings) -> str | None:
    """TensorBoard names a run by its path from the log folder, after the name that `--logdir_spec` gave to that."""
    folders = []
    for root, prefix in settings.logdirs:
        start = prefix + os.sep if prefix else ""
        if name.startswith(start):
            below = name.removeprefix(start)
            folders.append(root if below == "." else files.join(root, below))
    if len(folders) == 1:
        return folders[0]
    # Of two runs with one name, TensorBoard shows the later.
    return next((folder for folder in reversed(folders) if event_files(folder)), None)
