"""Makes `ram://` stand in for an object store: it counts the requests, and fails those that a test picks."""

import os
import uuid
from pathlib import Path

import tensorflow as tf
from tensorflow.python.lib.io import file_io

REQUESTS = {"FileExists", "Stat", "IsDirectory", "GetChildren", "GetMatchingFiles", "BufferedInputStream"}
"""All the ways in which `tf.io.gfile` reads. The last one opens a file."""


def upload(folder):
    """Copies a folder to a new bucket, and returns its URL."""
    url = f"ram://{uuid.uuid4().hex}/{folder.name}"
    for file in filter(Path.is_file, folder.rglob("*")):
        target = f"{url}/{file.relative_to(folder).as_posix()}"
        tf.io.gfile.makedirs(os.path.dirname(target))
        tf.io.gfile.copy(str(file), target)
    return url


class ObjectStore:
    """Sits between `tf.io.gfile` and TensorFlow's native code, so that what `gfile` makes of an error is real."""

    def __init__(self, monkeypatch):
        self.requests = []
        self.fails = lambda number: False
        self.error = tf.errors.UnavailableError
        self._native = file_io._pywrap_file_io
        monkeypatch.setattr(file_io, "_pywrap_file_io", self)

    @property
    def opened(self):
        return {url for kind, url in self.requests if kind == "BufferedInputStream" and "tfevents" not in url}

    def __getattr__(self, name):
        def request(url, *arguments):
            self.requests.append((name, os.fsdecode(url)))
            if self.fails(len(self.requests) - 1):
                raise self.error(None, None, "Connection reset by peer")
            return getattr(self._native, name)(url, *arguments)

        return request if name in REQUESTS else getattr(self._native, name)
