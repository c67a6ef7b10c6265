"""When each training into a folder began and how far it got. Event files tell this, even after a run was copied."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tb_onnx_names.runs import events, files
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.stored import Stamp

_TIME_IN_NAME = re.compile(r"tfevents\.(\d{9,10})\.")


class _Training(NamedTuple):
    begun: float
    last_epoch: events.Epoch | None
    file_time: float
    """When its event file was last written, or copied."""


class Trainings:
    """Each event file counts as one training."""

    def __init__(self, event_files: Iterable[Stamp]) -> None:
        found = filter(None, map(_training_of, event_files))
        self._trainings = sorted(found, key=lambda training: training.begun)

    def began_between(self, earlier: Candidate, later: Candidate) -> bool:
        """Whether a training began after one checkpoint was saved, and before another was.

        Copying cannot make it look so, since it dates each file after every beginning.
        """
        start, end = self.saved_at(earlier), self.saved_at(later)
        return any(start < training.begun <= end for training in self._trainings)

    def was_training_at(self, time: float) -> bool:
        """A file with such a time was saved by that training. The time of a copy would be later."""
        return any(each.last_epoch and each.begun <= time < each.last_epoch.wall_time for each in self._trainings)

    def saved_at(self, checkpoint: Candidate) -> float:
        """Its file time, unless that is the time of a copy and only an earlier training got as far as its epoch.

        Say a first training ran for 10 epochs and a second for 3. Then `epoch-7` dates from the end of the first.
        """
        epoch = checkpoint.name.step or 1
        for training in reversed(self._trainings):
            if training.last_epoch and training.last_epoch.number >= epoch:
                ended = training.last_epoch.wall_time
                is_copy = ended < self._trainings[-1].begun < training.file_time
                return min(checkpoint.modified, ended) if is_copy else checkpoint.modified
        return checkpoint.modified


def _training_of(event_file: Stamp) -> _Training | None:
    found = _TIME_IN_NAME.search(files.name(event_file.path))
    if not found:
        return None
    # The name has only the whole second, and a second `fit()` often begins within the second in which the first ended.
    second, timeline = float(found[1]), events.timeline(event_file)
    begun = min(max(timeline.first_time, second), second + 1)
    return _Training(begun, timeline.last_epoch, event_file.modified_ns / 1e9)
