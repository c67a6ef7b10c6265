"""What the command shows: names as harmless text, progress on a terminal, and none of TensorFlow's logging."""

import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from tb_onnx_names.options import Step

# Control characters drive a terminal, and the bidirectional ones reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_STAGES = {
    "start": "Starting TensorFlow",
    "load": "Loading the model",
    "convert": "Converting",
    "optimize": "Optimizing",
    "write": "Writing",
    "verify": "Verifying",
    "calibrate": "Measuring the range of each tensor",
    "rank": "Ranking the scopes by their error",
    "search": "Measuring the error",
}
_CLEAR_LINE = "\r\x1b[K"


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.signal = number


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Prints lines that may hold users' names."""
    stream = stream or sys.stdout
    text = "".join(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], line) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(value: object) -> None:
    print(json.dumps(value))


@contextmanager
def stoppable() -> Iterator[None]:
    """Raises `Stopped` on Ctrl-C and SIGTERM, so that unfinished files are removed on the way out."""
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise Stopped(number)

    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except Exception as error:
            # An extension module that is interrupted while it loads raises an error of its own instead.
            if received:
                raise Stopped(received[0]) from error
            raise


@contextmanager
def working(verbose: bool = False) -> Iterator[Callable[[str], None]]:
    """Keeps what libraries print off the screen, and gives a function that shows a stage on a terminal."""
    with ExitStack() as restore:
        screen = restore.enter_context(open(os.dup(2), "w"))
        sink = screen if verbose else restore.enter_context(open(os.devnull, "w"))
        # TensorFlow's C++ logs straight to the descriptor, partly whatever TF_CPP_MIN_LOG_LEVEL says.
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            original = os.dup(descriptor)
            restore.callback(os.close, original)
            restore.callback(os.dup2, original, descriptor)
            restore.callback(stream.flush)
            os.dup2(sink.fileno(), descriptor)

        shown = ""

        def progress(stage: str) -> None:
            nonlocal shown
            count = f" ({stage.done + 1} of {stage.total})" if isinstance(stage, Step) else ""
            text = f"{_STAGES.get(stage, stage)}{count}..."
            if text != shown and (verbose or screen.isatty()):
                shown = text
                print(text + "\n" if verbose else _CLEAR_LINE + text, end="", file=screen, flush=True)

        if screen.isatty():
            restore.callback(screen.write, _CLEAR_LINE)
        progress("start")
        yield progress
