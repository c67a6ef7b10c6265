"""The files of a run that are no checkpoints and that the tab offers: ONNX files to compare, and samples of inputs.

They are known by their names alone. Only the worker opens one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tb_onnx_names.runs import files
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.runs.stored import Stamp

SideKind = Literal["onnx", "sample"]
SUFFIXES = (".onnx", ".npz")
MOST_LISTED = 200
"""Of each kind. A data set of thousands of `.npz` files may lie in a run's folder."""
_DATA_SUFFIXES = (".onnx.data", ".onnx_data", ".data")
"""What converters call the external data of `model.onnx`, after `model`."""


@dataclass(eq=False)
class SideFile:
    path: str
    label: str
    """Its path from the experiment's folder, as messages show it."""
    boundary: Boundary

    @property
    def id(self) -> str:
        return files.opaque_id(self.path)

    @property
    def kind(self) -> SideKind:
        return "onnx" if self.path.endswith(".onnx") else "sample"

    @cached_property
    def stamps(self) -> tuple[Stamp, ...]:
        """The file, and then the external data that is named after it. None that a link leads out of the boundary."""
        paths = [self.path]
        if self.kind == "onnx":
            paths += [self.path.removesuffix(".onnx") + suffix for suffix in _DATA_SUFFIXES]
        stamps = [files.stamp(path) for path in paths if self.boundary.holds(path)]
        return tuple(filter(None, stamps))


def to_list(found: Iterable[SideFile], kind: SideKind) -> list[SideFile]:
    """Those of one kind, each once, the ones nearest to the top first."""
    by_path: dict[str, SideFile] = {}
    for file in found:
        if file.kind == kind:
            by_path.setdefault(file.path, file)
    ordered = sorted(by_path.values(), key=lambda file: (file.label.count("/"), file.label))
    return ordered[:MOST_LISTED]
