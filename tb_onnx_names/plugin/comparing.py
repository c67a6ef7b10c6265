"""An ONNX file of a run, as TensorBoard hands it to the worker. Only the worker opens it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tb_onnx_names import runs
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import Options, Progress
from tb_onnx_names.plugin.settings import Settings

if TYPE_CHECKING:
    from tb_onnx_names.sources.memory import Memory


@dataclass(frozen=True)
class Compared:
    path: str
    """On this machine: that of a copy, where the file is remote."""
    within: tuple[str, ...]
    """The folders in which the file and its external data must really lie."""
    run_folder: str
    checkpoint_id: str | None
    """The checkpoint that the file is held against. If they differ, the run's other checkpoints are tried."""
    settings: Settings

    def compare(
        self, stored: runs.Stored, options: Options, output: Path, progress: Progress, memory: "Memory"
    ) -> ModelMapping:
        """Writes the file with the run's names to `output`, and the mapping beside it."""
        from tb_onnx_names.comparison import compare

        run = runs.describe(self.run_folder, self.settings.roots, self.settings.model_dirs)
        others = partial(run.others, options, self.checkpoint_id)
        result = compare(
            stored,
            self.path,
            output,
            progress=progress,
            memory=memory,
            within=self.within,
            others=others,
            **vars(options),
        )
        return result.mapping
