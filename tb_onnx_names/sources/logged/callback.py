"""Logs the model after each epoch of `fit()`, in Keras 3 and in Keras 2."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras

from tb_onnx_names.errors import ExportError
from tb_onnx_names.isolation import isolated
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.parts import Parts, sub_models
from tb_onnx_names.sources.keras.patches import first_call
from tb_onnx_names.sources.logged.log import Log, in_words_of_the_api
from tb_onnx_names.sources.logged.storage import check_logdir, discard


class Callback(keras.callbacks.Callback):
    """Calls `log_model` after each epoch, and once more when training ends. A failure is a warning.

    Of a model that has no `call`, such as a GAN, it logs each sub-model under its name.

    Args:
        keep: How many of the steps that it wrote of a model stay on disk, or None for all.
        signature: A sub-model or a method to log in place of the whole.
        input_signature: As for `export`. By default the model's own inputs, or those of its first batch.
        sample: Real inputs to leave in the run, once, for an export's option `sample`.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        keep: int | None = 3,
        signature: str | None = None,
        input_signature: Any = None,
        sample: object = None,
    ) -> None:
        super().__init__()
        if keep is not None and (not isinstance(keep, int) or keep < 1):
            raise ExportError(f"'keep' cannot be {keep!r}. Give a whole number, 1 or higher, or None to keep all.")
        check_logdir(logdir)
        self._logdir, self._keep, self._sample = os.fspath(logdir), keep, sample
        self._options = Options.of(signature=signature, input_signature=input_signature)
        self._written: dict[str, dict[str, int | None]] = defaultdict(dict)
        """For each model's name, the folders that this callback wrote, each with the time of its writing."""
        self._step: int | None = None
        self._failures: set[str] = set()
        self._watched: list[Layer] = []

    def on_train_begin(self, logs: Any = None) -> None:
        self._step = None
        if generations.generation_of(self.model) == 2:  # It records a model's first call by itself.
            return
        with self._warning("the model"):
            parts = Parts(self.model)
            layers = [parts.chosen(signature).layer for signature in self._signatures()]
            self._watched = [layer for layer in layers if not generations.symbolic_ports(layer)]
            for layer in self._watched:
                first_call.watch(layer)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._write(epoch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        """A callback before this one may have restored the best weights."""
        self._write(None)

    def _signatures(self) -> list[str | None]:
        """One for each model that is logged."""
        if self._options.signature or generations.has_call(self.model):
            return [self._options.signature]
        # Without any, the refusal of the whole says why.
        return [names[0] for inner, names in sub_models(self.model) if generations.has_call(inner)] or [None]

    def _write(self, epoch: int | None) -> None:
        """Without an epoch, it writes its last step again.

        The model is traced each time, since training may change what it computes, as by lowering a temperature.
        """
        for layer in self._watched:
            first_call.stop_watching(layer)
        logs = []
        for signature in self._signatures():
            with self._warning(f"'{signature}'" if signature else "the model"), isolated():
                logs.append(Log(self.model, self._logdir, replace(self._options, signature=signature)))
        needs_step = epoch is not None or self._step is None
        for log in logs:
            with self._warning("the model"):
                # Training anew into one folder must give the newest step, whatever its epoch.
                if needs_step:
                    self._step, needs_step = max(epoch or 0, log.next_step()), False
                assert self._step is not None
                folder, written = log.write(self._step), self._written[log.name]
                written[folder] = _time_of(folder)
                self._prune(written)
        if logs and self._sample is not None:
            sample, self._sample = self._sample, None
            with self._warning("the sample"):
                _write_sample(logs, sample)

    @contextmanager
    def _warning(self, what: str) -> Iterator[None]:
        """Training goes on, and each failure is told once."""
        try:
            with in_words_of_the_api():
                yield
        except Exception as error:
            if str(error) not in self._failures:
                self._failures.add(str(error))
                warnings.warn(f"tb_onnx_names.Callback did not log {what}. {error}", stacklevel=3)

    def _prune(self, written: dict[str, int | None]) -> None:
        """A step that was written again since is someone else's. One that is in use is tried again next time."""
        for folder in list(written)[: -self._keep] if self._keep else ():
            if _time_of(folder) != written[folder] or discard(folder):
                del written[folder]

    # Keras 2 asks these of every callback.
    def _implements_train_batch_hooks(self) -> bool:
        return False

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks


def _write_sample(logs: list[Log], sample: object) -> None:
    """For each model that it fits. A GAN's images fit its critic, and not its generator."""
    refusals = []
    for log in logs:
        try:
            log.write_sample(sample)
        except ExportError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(logs):
        raise refusals[0]


def _time_of(folder: str) -> int | None:
    stamp = files.stamp(files.join(folder, MODEL_FILE))
    return stamp.modified_ns if stamp else None
