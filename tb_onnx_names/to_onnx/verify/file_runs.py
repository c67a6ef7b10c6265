"""Runs a written file in ONNX Runtime, node by node or as its users load it."""

import weakref
from collections.abc import Collection, Iterable
from pathlib import Path

import onnx
from onnxruntime import InferenceSession

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.stopping import Job


class FileRuns:
    """Results are by the names of the file's tensors."""

    def __init__(self, model: onnx.ModelProto, path: Path, taps: Collection[str]) -> None:
        """`model` is the file at `path`, with its weights by reference. `taps` are what each trial reads."""
        self.model = model
        self._path, self._taps = path, taps
        self._tapped: InferenceSession | None = None
        self._sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()

    def start_tapped(self, feeds: Feeds) -> Job[Feeds]:
        self._tapped = self._tapped or self._tapping(self._taps)
        return runtime.start(self._tapped, feeds)

    def with_other_taps(self, feeds: Feeds, taps: Iterable[str]) -> Feeds:
        return runtime.run(self._tapping(taps), feeds)

    def as_users_do(self, feeds: Feeds, path: Path | None = None) -> Feeds:
        """The outputs of this file or another, with the runtime's own optimizations, which tapping turns off."""
        self._tapped = None  # Or the weights would be in memory twice.
        session = runtime.session(path or self._path)
        self._sessions.add(session)
        return runtime.run(session, feeds)

    def close(self) -> None:
        for session in list(self._sessions):
            runtime.close(session)

    def _tapping(self, taps: Iterable[str]) -> InferenceSession:
        session = runtime.session(self.model, taps, self._path.parent)
        self._sessions.add(session)
        return session
