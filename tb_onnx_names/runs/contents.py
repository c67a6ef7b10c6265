"""Looks inside a checkpoint for its kind, its architecture and any damage, without reading its weights."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache

from google.protobuf import text_format
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorboard.compat.proto import meta_graph_pb2

from tb_onnx_names.runs import (
    digests,
    events,
    files,
    graph_candidates,
    hdf5_root,
    keras_json,
    logged_models,
    tensor_bundle,
)
from tb_onnx_names.runs.graph_facts import VARIABLE_OPS
from tb_onnx_names.runs.stored import FileKind, Stamp

SHARD_LIST = ".weights.json"
DAMAGE = (
    *(ValueError, KeyError, OSError, EOFError, OverflowError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, DecodeError, text_format.Error),
)
"""What the parsers raise for damaged bytes. Any other error is a fault of ours, and must not be blamed on the file."""


@dataclass(frozen=True)
class Contents:
    kind: FileKind | None
    """None for a file that is no checkpoint, such as a data set in HDF5."""
    damage: str | None = None
    """Why it cannot be used, as the end of a sentence: `it is empty`."""
    architecture: int | None = None
    """Of a whole Keras model: see `keras_json.architecture`."""
    signatures: tuple[str, ...] = ()
    """What the option `signature` chooses it by: a SavedModel's signatures, default first, or a logged model's name."""
    ports: str = ""
    """Of a logged model: see `logged_models.Summary`."""


def inspect(named_kind: FileKind, path: str, stamps: tuple[Stamp, ...]) -> Contents:
    """`named_kind` is what the name suggests. Keras has written several formats under each of its extensions."""
    try:
        return _inspect(named_kind, path, stamps)
    except PermissionError:
        return Contents(named_kind, "you may not read it, or another program has locked it")
    except FileNotFoundError:
        return Contents(named_kind, "it is gone")


@lru_cache(maxsize=1 << 16)
def _inspect(named_kind: FileKind, path: str, stamps: tuple[Stamp, ...]) -> Contents:
    """Remembers only what the bytes tell, since nothing else is sure to last as long as the stamps."""
    try:
        return _read(named_kind, path, stamps)
    except (PermissionError, FileNotFoundError):
        raise
    except DAMAGE as error:
        # A plain ValueError is ours, and worded for the user. All else comes from parsers.
        is_worded = type(error) is ValueError
        return Contents(named_kind, str(error)[:200].rstrip(".") if is_worded else "it is cut short or corrupt")


def _read(named_kind: FileKind, path: str, stamps: tuple[Stamp, ...]) -> Contents:
    if not stamps:
        raise FileNotFoundError(path)
    match named_kind:
        case "orbax":
            raise ValueError("it is in the format of Orbax, which is not supported")
        case "old_tf_checkpoint":
            if tensor_bundle.is_table(stamps[0]):
                raise ValueError("it is in the single-file format of TensorFlow before 0.12, which is not supported")
            return Contents(None)
        case _ if not stamps[0].size:
            raise ValueError("it is empty")
        case "tf_checkpoint":
            tensor_bundle.check(path, stamps)
        case "saved_model":
            return _saved_model(path, stamps)
        case "logged_model":
            return _logged_model(stamps)
        case _ if path.endswith(SHARD_LIST):
            _check_shards(stamps)
        case _:
            kind, config = keras_config(path, stamps)
            return Contents(kind, architecture=keras_json.architecture(keras_json.parse(config)) if config else None)
    return Contents(named_kind)


def keras_config(path: str, stamps: tuple[Stamp, ...]) -> tuple[FileKind | None, bytes | None]:
    """The kind of a Keras file or folder, and the model's JSON if it holds that."""
    if stamps[0].path != path:  # a folder, whose first file is its config.json
        hdf5_root.read(files.join(path, "model.weights.h5"))
        return "keras", files.read(stamps[0], keras_json.LARGEST_JSON)
    with files.opened(path) as file:
        if file.read(2) == b"PK":
            with zipfile.ZipFile(file) as archive:
                if archive.getinfo("config.json").file_size > keras_json.LARGEST_JSON:
                    raise ValueError(f"its config.json is over the limit of {keras_json.LARGEST_JSON:,} bytes")
                # Keras closes the archive without its weights when saving is interrupted.
                if not any(name.startswith("model.weights.") for name in archive.namelist()):
                    raise ValueError("it holds no weights. Saving it may have been interrupted")
                with archive.open("config.json") as member:
                    return "keras", member.read(keras_json.LARGEST_JSON)
        file.seek(0)
        if file.read(23) == b"version https://git-lfs":
            raise ValueError("it is only a Git LFS pointer. `git lfs pull` fetches the real file")
    root = hdf5_root.read(path)
    if root.model_config:
        return "hdf5_model", root.model_config
    if root.attributes & {"layer_names", "layer_names0"} or "model_weights" in root.members:
        return "hdf5_weights", None
    return "keras_weights" if root.members & {"vars", "layers", "_layer_checkpoint_dependencies"} else None, None


@lru_cache(maxsize=1 << 12)
def keras_digest(path: str, stamps: tuple[Stamp, ...]) -> str:
    """Of a whole Keras model. Unlike its `architecture` it covers every setting, and so differs between formats."""
    return digests.of_keras(keras_config(path, stamps)[1] or b"")


@lru_cache(maxsize=1 << 12)
def shard_names(shard_list: Stamp) -> tuple[str, ...]:
    """The files that a `.weights.json` names. Empty if it is damaged, or names anything but its neighbours."""
    try:
        values = json.loads(files.read(shard_list, keras_json.LARGEST_JSON))["weight_map"].values()
        names = {name for value in values for name in ([value] if isinstance(value, str) else value)}
        return tuple(sorted(names)) if all(name == files.name(name) for name in names) else ()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()


def _check_shards(stamps: tuple[Stamp, ...]) -> None:
    present = {files.name(stamp.path): stamp.path for stamp in stamps}
    if not shard_names(stamps[0]):
        raise ValueError("its list of shards is damaged, or names files in another folder")
    for name in shard_names(stamps[0]):
        if name not in present:
            raise ValueError(f"its shard {name} is missing")
        try:
            hdf5_root.read(present[name])
        except PermissionError:
            raise
        except OSError as error:
            raise ValueError(f"its shard {name} is cut short or corrupt") from error


def _logged_model(stamps: tuple[Stamp, ...]) -> Contents:
    name, ports = logged_models.summary(stamps[0])
    if empty := [stamp for stamp in stamps if not stamp.size]:
        raise ValueError(f"its {files.name(empty[0].path)} is empty")
    return Contents("logged_model", signatures=(name,) if name else (), ports=ports)


def _saved_model(folder: str, stamps: tuple[Stamp, ...]) -> Contents:
    if stamps[0].path.endswith(".pbtxt"):
        text = files.read(stamps[0], graph_candidates.LARGEST_TEXT_GRAPH).decode("utf-8-sig")
        # TensorBoard does not ship the message type SavedModel, so the text of its only meta graph is cut out.
        # A text with several is left for the export to judge.
        body = text.partition("meta_graphs")[2].partition("{")[2].rpartition("}")[0]
        meta_graphs = [] if "meta_graphs" in body else [text_format.Parse(body, meta_graph_pb2.MetaGraphDef())]
    else:
        # The field `meta_graphs` has the number 2, and wire type 2 as any message has.
        fields = UnknownFieldSet(Empty.FromString(files.read(stamps[0], events.LARGEST_GRAPH)))
        serialized = [field.data for field in fields if (field.field_number, field.wire_type) == (2, 2)]
        meta_graphs = [meta_graph_pb2.MetaGraphDef.FromString(data) for data in serialized]
        if not meta_graphs:
            raise ValueError("its saved_model.pb holds no graph")
    if any(op.op in VARIABLE_OPS for meta_graph in meta_graphs for op in meta_graph.graph_def.node):
        tensor_bundle.check(files.join(folder, "variables", "variables"), stamps)
    names = {name for meta_graph in meta_graphs for name in meta_graph.signature_def if not name.startswith("__")}
    return Contents("saved_model", signatures=tuple(sorted(names, key=lambda name: (name != "serving_default", name))))
