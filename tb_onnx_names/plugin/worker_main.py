"""The worker's process: it imports TensorFlow once, and then does one task after another.

Tasks arrive pickled on stdin. Reports leave as lines of JSON, so that TensorBoard unpickles nothing from the process
that loads models.
"""

import ctypes
import json
import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import msgspec

from tb_onnx_names.errors import ChoiceError, ExportError
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import Step
from tb_onnx_names.plugin.cache import MODEL
from tb_onnx_names.plugin.protocol import Choice, Count
from tb_onnx_names.plugin.worker import Report, Result, Task

if TYPE_CHECKING:
    from tb_onnx_names.sources.memory import Memory

_PR_SET_PDEATHSIG = 1
_MEMORY_SECONDS = 600
"""How long an idle worker holds on to the last model, which saves its next checkpoint the conversion."""


class _Cancelled(BaseException):
    """No `except Exception` in the pipeline may take it for a fault of the model."""


def main() -> None:
    _tie_to_parent()
    # What a model's code reads or prints must not cross our messages.
    inbox, outbox = open(os.dup(0), "rb"), open(os.dup(1), "w", encoding="utf-8", errors="replace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tasks: queue.SimpleQueue[tuple[Task, threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox, tasks), daemon=True).start()

    from tb_onnx_names.sources.memory import Memory

    def report(message: Report) -> None:
        # Lone surrogates, from file names that are not UTF-8, are not JSON.
        print(json.dumps(msgspec.to_builtins(message), ensure_ascii=False), file=outbox, flush=True)

    memory, warm = Memory(), False
    while True:
        if not warm and tasks.empty():
            _warm_up()
            warm = True
            report(Report())
        try:
            task, cancelled = tasks.get(timeout=_MEMORY_SECONDS)
        except queue.Empty:
            memory.release()
            continue
        task, broken_imports = _without_broken_imports(task)
        result = _perform(task, memory, cancelled, report)
        if broken_imports:
            result.broken_imports, result.is_reusable = broken_imports, False
        report(Report(result=result))
        warm = warm or task.kind == "export"
        del task


def _tie_to_parent() -> None:
    """`_listen` notices TensorBoard's death everywhere, but not while a hung library holds the interpreter's lock."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # When memory runs out, the kernel should end this process, and neither TensorBoard nor a training job.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _listen(inbox: BinaryIO, tasks: queue.SimpleQueue) -> None:
    """Queues each task. None cancels the latest one, and the end of the pipe means that TensorBoard is gone."""
    cancelled = threading.Event()
    try:
        while True:
            if (task := pickle.load(inbox)) is None:
                cancelled.set()
            else:
                cancelled = threading.Event()
                tasks.put((task, cancelled))
    finally:
        os._exit(1)


def _warm_up() -> None:
    """Exports a tiny model, since Keras, tf2onnx and ONNX Runtime load much of themselves on first use."""
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        import keras

        from tb_onnx_names import pipeline

        layers = [keras.Input((4, 4, 1)), keras.layers.Conv2D(1, 1), keras.layers.BatchNormalization()]
        keras.Sequential(layers).save(Path(folder, "tiny.keras"))
        pipeline.export(Path(folder, "tiny.keras"), Path(folder, MODEL))


def _without_broken_imports(task: Task) -> tuple[Task, dict[str, str]]:
    """The flag serves all runs. A model that needs a module which is left out is refused for what it lacks."""
    from tb_onnx_names.sources.keras.user_modules import import_module

    broken = {}
    for name in task.options.imports:
        try:
            import_module(name)
        except ExportError as error:
            broken[name] = str(error)
    imports = tuple(name for name in task.options.imports if name not in broken)
    return replace(task, options=replace(task.options, imports=imports)), broken


def _perform(task: Task, memory: "Memory", cancelled: threading.Event, report: Callable[[Report], None]) -> Result:
    from tensorflow.errors import ResourceExhaustedError

    from tb_onnx_names import pipeline

    options = vars(task.options) | {"memory": memory}

    def progress(stage: str) -> None:
        if cancelled.is_set():
            raise _Cancelled
        report(Report(str(stage), Count(stage.done, stage.total) if isinstance(stage, Step) else None))

    def keep(mapping: ModelMapping) -> None:
        files.mapping_path(task.folder / MODEL).write_bytes(files.dumps(mapping))

    try:
        # The user may have cleared the cache, in which our temporary folder lies.
        os.makedirs(tempfile.gettempdir(), exist_ok=True)
        progress("load")
        if task.kind == "preview":
            keep(mapping := pipeline.preview(task.stored, **options))
        elif task.compared:
            mapping = task.compared.compare(task.stored, task.options, task.folder / MODEL, progress, memory)
        else:
            mapping = pipeline.export(task.stored, task.folder / MODEL, progress=progress, **options).mapping
    except _Cancelled:
        return Result("Cancelled.")
    except ChoiceError as error:
        return Result(str(error), _choice_for_the_page(error))
    except ExportError as error:
        if isinstance(error.__cause__, (MemoryError, ResourceExhaustedError)):
            memory.release()
        if error.mapping:
            with suppress(OSError):
                keep(cast(ModelMapping, error.mapping))
                return Result(str(error), has_mapping=True)
        return Result(str(error))
    except MemoryError:
        message = "The export ran out of memory. Free some, or export without verification, which needs less."
        return Result(message, fault=traceback.format_exc())
    except Exception as error:
        message = f"tb-onnx-names met a fault of its own ({type(error).__name__}). TensorBoard's log has the details."
        return Result(message, fault=traceback.format_exc())
    return Result(has_mapping=True, is_reusable=_is_reusable(mapping))


def _choice_for_the_page(error: ChoiceError) -> Choice | None:
    """The page selects the likeliest candidate. That makes no sense for `rename`, whose candidates are only names."""
    if error.option == "signature":
        return Choice("signature", list(error.candidates))
    if error.option == "averaged":
        return Choice("averaged", list(error.candidates))
    return None


def _is_reusable(mapping: ModelMapping) -> bool:
    """False where the result may depend on files that the cache's key does not cover."""
    # Only a compared file names its external data. And to explain a difference, the run's other checkpoints are tried.
    comparison = mapping.get("comparison")
    if comparison and (comparison["external_data"] or mapping["verification"]["status"] != "passed"):
        return False
    # A table may be filled from a vocabulary file, which only the model names.
    return not any(op["type"].startswith("Lookup") for op in mapping["ops"])


if __name__ == "__main__":
    main()
