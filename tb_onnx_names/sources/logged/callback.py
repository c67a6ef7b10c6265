"""Logs the model after each epoch of `fit()`, in Keras 3 and in Keras 2."""

import os
import warnings
from collections import defaultdict
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.sources.keras import generations, ports
from tb_onnx_names.sources.logged.log import Log, discard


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
        self._logdir, self._keep = os.fspath(logdir), keep
        self._input_signature = Options.of(input_signature=input_signature).input_signature
        self._written: dict[str, dict[str, int | None]] = defaultdict(dict)
        """For each model's name, the folders that this callback wrote, each with the time of its writing."""
        self._log: Log | None = None
        self._step: int | None = None
        self._failures: set[str] = set()

    def on_train_begin(self, logs: Any = None) -> None:
        self._log = self._step = None
        if generations.generation_of(self.model) == 3:
            self.model.__dict__["_assert_input_compatibility"] = self._see_first_call

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._write(epoch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        """A callback before this one may have restored the best weights."""
        self._write(None)

    def _see_first_call(self, inputs: Any) -> None:
        """Stands in, once, for the method that checks the inputs, as Keras 3 keeps no record of their types."""
        del self.model.__dict__["_assert_input_compatibility"]
        if all(isinstance(tensor, tf.Tensor) for _, tensor in ports.leaves(inputs)):
            names = [parameter.name for parameter in ports.parameters_of(self.model.call)]
            arguments = (ports.specs_of(inputs, names[0] if names else "input", free_batch=True),)
            # Under mixed precision, they were cast on the way here.
            half, full = self.model.compute_dtype, self.model.dtype
            specs = (replace(spec, dtype=full) if spec.dtype == half else spec for spec in ports.specs_in(arguments))
            ports.FIRST_CALLS[self.model] = ports.with_specs(arguments, specs)
        self.model._assert_input_compatibility(inputs)

    def _write(self, epoch: int | None) -> None:
        """Without an epoch, it writes its last step again."""
        self.model.__dict__.pop("_assert_input_compatibility", None)
        try:
            self._log = self._log or Log(self.model, self._logdir, self._input_signature)
            # Training anew into one folder must give the newest step, whatever its epoch.
            if epoch is not None or self._step is None:
                self._step = max(epoch or 0, self._log.next_step())
            folder, written = self._log.write(self._step), self._written[self._log.name]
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
