"""Runs the methods of one object beside an export, one call after another."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import tensorflow as tf

from tb_onnx_names.isolation import at_end
from tb_onnx_names.program import tf_private
from tb_onnx_names.program.program import NoReference


class Aside:
    """Keras loads a model in Python, as we do, so only another process gives it a core of its own.

    A new process would take longer to import TensorFlow than to load the model. A fork is ready at once, but is safe
    only while TensorFlow has run nothing, as in the command. Anywhere else, a thread works while the export waits for
    ONNX Runtime. The object's methods may raise only `NoReference`.
    """

    def __init__(self, target: object) -> None:
        self._target = target
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1)
        at_end(lambda: self._thread.shutdown(cancel_futures=True))
        self.is_forked = _may_fork()
        if self.is_forked:
            context = multiprocessing.get_context("fork")
            self._connection, theirs = context.Pipe()
            child = context.Process(target=_serve, args=(target, theirs, self._connection), daemon=True)
            child.start()
            theirs.close()
            # The system takes a tenth of a second to free the child's memory, and the export need not wait for that.
            at_end(threading.Thread(target=child.join).start)
            at_end(child.kill)
        else:
            # Each of TensorFlow's ops lets go of the interpreter, and would wait 5 ms to get it back from the thread.
            at_end(partial(sys.setswitchinterval, sys.getswitchinterval()))
            sys.setswitchinterval(1e-4)

    def start(self, method: str, *args: object) -> Callable[[], Any]:
        """Gives a function that waits for the result."""
        return self._thread.submit(copy_context().run, self._call, method, args).result

    def _call(self, method: str, args: tuple[object, ...]) -> object:
        if self._connection is None:
            return getattr(self._target, method)(*args)
        try:
            self._connection.send((method, args))
            result = self._connection.recv()
        except (EOFError, OSError) as error:
            raise NoReference("The process that ran the model in Keras ended. It may have lacked memory.") from error
        if isinstance(result, NoReference):
            raise result
        return result


def _may_fork() -> bool:
    is_alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_alone and not tf_private.has_started()


def _serve(target: object, connection: Connection, parents_end: Connection) -> None:
    parents_end.close()  # So that `recv` ends if the parent dies.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tf.config.set_visible_devices([], "GPU")  # TensorFlow would take all of its memory.
    try:
        while True:
            method, args = connection.recv()
            try:
                connection.send(getattr(target, method)(*args))
            except NoReference as reason:
                connection.send(reason)
    except (EOFError, OSError):
        return
