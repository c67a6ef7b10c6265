"""Reads the `checkpoint` file in which TensorFlow names a folder's newest checkpoint."""

import re
from contextlib import suppress
from functools import lru_cache

from google.protobuf import text_encoding

from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import Stamp

STATE_FILE = "checkpoint"
LARGEST_STATE_FILE = 4 << 20
_NEWEST = re.compile(r"""^[^\S\r\n]*model_checkpoint_path\s*:\s*["'“‘]?([^\r\n]*)""", re.MULTILINE)
"""The line that names the newest checkpoint, from its opening quote on. People edit it, in any editor."""
_CLOSING = re.compile(r"""(?<!\\)["”]|(?<!\\)['’](?!\w)""")
"""A closing quote: one that is neither escaped nor an apostrophe within a word."""
_ABSOLUTE = re.compile("([A-Za-z]:)?/")
_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def prefix_of(path: str) -> str:
    """The checkpoint that one of its files belongs to."""
    return _PART.sub("", path)


def newest_paths(state_file: Stamp) -> tuple[str, ...]:
    """Where the checkpoint that it names may lie, the likeliest first. Callers only compare these, never open them.

    TensorFlow often writes an absolute path, which is wrong once the run is copied, so the same name beside the
    `checkpoint` file comes first unless the path is relative.
    """
    try:
        return _newest_paths(state_file)
    except OSError:
        return ()


def has_another_encoding(state_file: Stamp) -> bool:
    """Whether it names a checkpoint in text that is not UTF-8, as when an editor of Windows saved it as UTF-16."""
    try:
        data = files.read(state_file, LARGEST_STATE_FILE)
    except (OSError, ValueError):
        return False
    is_utf8 = b"\0" not in data and data.decode("utf-8", "replace").encode() == data
    return not is_utf8 and b"model_checkpoint_path" in data.replace(b"\0", b"")


@lru_cache(maxsize=1 << 14)
def _newest_paths(state_file: Stamp) -> tuple[str, ...]:
    if state_file.size > LARGEST_STATE_FILE:
        return ()
    text = files.read(state_file, LARGEST_STATE_FILE).decode("utf-8-sig", "surrogateescape")
    folder, paths = files.parent(state_file.path), []
    # Of several such lines, the last counts.
    for line in _NEWEST.findall(text.replace("\r", "\n"))[-1:]:
        written = _CLOSING.split(line)[0].strip()
        spellings = [written]  # as typed by hand, with a Windows path's backslashes left single
        with suppress(ValueError):
            spellings.insert(0, text_encoding.CUnescape(written).decode("utf-8", "surrogateescape"))
        for spelling in spellings:
            path = prefix_of(spelling.replace("\\", "/"))
            beside = files.join(folder, path.rpartition("/")[2])
            if files.is_remote(path) or _ABSOLUTE.match(path):
                paths += [beside, files.normal(path)]
            else:
                paths += [files.normal(files.join(folder, path)), beside]
    return tuple(paths)
