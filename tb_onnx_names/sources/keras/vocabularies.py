"""A layer's setting `vocabulary`, where a stored model gives the path of a file for it."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.candidates import Boundary

LARGEST_VOCABULARY = 256 << 20


@dataclass(frozen=True)
class VocabularyFiles:
    """Those that one stored model may read. In each method, `called` names the layer, for messages."""

    folders: tuple[str, ...]
    """Where a relative path is looked for, before the working folder."""
    boundary: Boundary

    def may_be_a_path(self, text: str) -> bool:
        """A layer of the user's may mean something else by it, such as an alphabet."""
        return "://" in text or any(map(os.path.exists, self._candidates(text)))

    def find(self, path: str, called: str) -> Path:
        for candidate in self._candidates(path):
            if self.boundary.holds(candidate) and os.path.isfile(candidate):
                if os.path.getsize(candidate) > LARGEST_VOCABULARY:
                    raise ExportError(f"The vocabulary '{path}' is over the limit of {LARGEST_VOCABULARY:,} bytes.")
                return Path(candidate).absolute()
        raise ExportError(
            f"{called} reads its vocabulary from '{path}', which is missing or lies outside the folders that may be "
            "read. Keep the file in the run's folder, or log the model with tb_onnx_names.log_model."
        )

    def lines(self, path: str, called: str, special_tokens: Collection[str]) -> list[str]:
        """A list that gives each entry the number that the file gives it."""
        lines = self.find(path, called).read_text(encoding="utf-8").removesuffix("\n").split("\n")
        if lines[0] in special_tokens:  # Keras skips those at the start of a list, and counts them in a file.
            raise ExportError(
                f"{called} reads its vocabulary from '{path}', which begins with the special token '{lines[0]}'. Such "
                "a file cannot be used for a stored Keras 3 model. Log the model with tb_onnx_names.log_model."
            )
        return lines

    def _candidates(self, path: str) -> list[str]:
        return [os.path.join(folder, path) for folder in (*self.folders, os.getcwd())]
