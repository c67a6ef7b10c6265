"""Logs the model after each epoch of `fit()`, in Keras 3 and in Keras 2."""

import os
import warnings
from collections import defaultdict
from typing import Any

import keras

from tb_onnx_names.errors import ExportError
from tb_onnx_names.isolation import isolated
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.patches import first_call
from tb_onnx_names.sources.logged.log import Log, discard, in_words_of_the_api


class Callback(keras.callbacks.Callback):
    """Calls `log_model` after each epoch, and once more when training ends. A failure is a warning.

    Args:
        keep: How many of the steps that it wrote of a model stay on disk, or None for all.
        input_signature: As for `export`. By default the model's own inputs, or those of its first batch.
    """

    def __init__(self, logdir: str | os.PathLike[str], *, keep: int | None = 3, input_signature: Any = None) -> None:
        super().__init__()
        if keep is not None and (not isinstance(keep, int) or keep < 1):
            raise ExportError(f"'keep' cannot be {keep!r}. Give a whole number, 1 or higher, or None to keep all.")
        if not isinstance(logdir, str | os.PathLike):
            raise ExportError(f"'logdir' cannot be {logdir!r}. Give the path of a folder.")
        self._logdir, self._keep = os.fspath(logdir), keep
        self._input_signature = Options.of(input_signature=input_signature).input_signature
        self._written: dict[str, dict[str, int | None]] = defaultdict(dict)
        """For each model's name, the folders that this callback wrote, each with the time of its writing."""
        self._step: int | None = None
        self._failures: set[str] = set()

    def on_train_begin(self, logs: Any = None) -> None:
        self._step = None
        if generations.generation_of(self.model) == 3 and not generations.symbolic_ports(self.model):
            first_call.watch(self.model)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._write(epoch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        """A callback before this one may have restored the best weights."""
        self._write(None)

    def _write(self, epoch: int | None) -> None:
        """Without an epoch, it writes its last step again.

        The model is traced each time, since training may change what it computes, as by lowering a temperature.
        """
        first_call.stop_watching(self.model)
        try:
            with isolated(), in_words_of_the_api():
                log = Log(self.model, self._logdir, self._input_signature)
            # Training anew into one folder must give the newest step, whatever its epoch.
            if epoch is not None or self._step is None:
                self._step = max(epoch or 0, log.next_step())
            folder, written = log.write(self._step), self._written[log.name]
            written[folder] = _time_of(folder)
            self._prune(written)
        except Exception as error:
            if str(error) not in self._failures:
                self._failures.add(str(error))
                warnings.warn(f"tb_onnx_names.Callback did not log the model. {error}", stacklevel=2)

    def _prune(self, written: dict[str, int | None]) -> None:
        """A step that was written again since is someone else's. One that is in use is tried again next time."""
        for folder in list(written)[: -self._keep] if self._keep else ():
            if _time_of(folder) != written[folder] or discard(folder):
                del written[folder]

    # Keras 2 asks these of every callback.
    def _implements_train_batch_hooks(self) -> bool:
        return False

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks


def _time_of(folder: str) -> int | None:
    stamp = files.stamp(files.join(folder, MODEL_FILE))
    return stamp.modified_ns if stamp else None
