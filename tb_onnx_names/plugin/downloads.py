"""An export's files as attachments. A model is streamed, as one archive where it has external data.

A link holds the export itself, and not the job that made it. So it outlives a restart, and the cache.
"""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from urllib.parse import quote, urlencode

import msgspec
from werkzeug import Response
from werkzeug.exceptions import NotFound

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.plugin.archive import archive
from tb_onnx_names.plugin.cache import MODEL, Cache, chunks
from tb_onnx_names.plugin.job import Job
from tb_onnx_names.plugin.protocol import Download

_MAPPING = files.mapping_path(MODEL).name
_GONE = "That export is no longer in the cache. Export again."
_LONGEST_PART = 60
_RUN_SUFFIX = re.compile(r"(^|[/\\])(train|\.)$")
"""TensorBoard calls the log folder's own run `.`."""
_MODEL_SUFFIX = re.compile(r"(\.weights)?\.(keras|h5|hdf5|json|ckpt)$")


def stem(run_name: str, checkpoint: str | None = None) -> str:
    """What an export's files are called: `fit/train` and `epoch-3.keras` give `fit_epoch-3`."""
    parts = [_RUN_SUFFIX.sub("", run_name), _MODEL_SUFFIX.sub("", checkpoint or "")]
    return _safe("_".join(part[-_LONGEST_PART:] for part in parts))


def stem_of(job: Job) -> str:
    """What the model is called. That of a comparison has the compared file's weights, and so takes its name."""
    if job.request.compared:
        return stem(job.run_name, (job.compared_label or "").removesuffix(".onnx")) + "_named"
    name = stem(job.run_name, "untrained" if job.request.untrained else job.status.checkpoint)
    if job.request.averaged and not job.request.untrained:
        name += "_averaged"
    return f"{name}_{job.request.precision}" if job.request.precision else name


def address(job: Job) -> str:
    """The query that leads to a job's result."""
    return urlencode({"export": msgspec.json.encode(job.request), "attempt": job.outcome.attempt})


def of_job(job: Job) -> list[Download]:
    sizes = job.outcome.sizes
    if job.kind != "export" or not sizes:
        return []
    query, name = address(job), stem_of(job)
    links = of_mapping(query, name, sizes[_MAPPING])
    if MODEL in sizes:
        suffix, size = (".zip", sum(sizes.values())) if _is_archive(sizes) else (".onnx", sizes[MODEL])
        links.insert(0, Download("model", _url(query, "model", name), name + suffix, size))
    return links


def of_mapping(query: str, name: str, size: int | None) -> list[Download]:
    return [
        Download("mapping", _url(query, "mapping", name), f"{name}.mapping.json", size),
        Download("csv", _url(query, "csv", name), f"{name}.mapping.csv", None),
    ]


def mapping_in(cache: Cache, key: str) -> ModelMapping:
    with ExitStack() as stack:
        if not (opened := cache.open(key, stack, [_MAPPING])):
            raise ExportError(_GONE)
        return files.loads(opened[_MAPPING].read(), _MAPPING)


def send_mapping(mapping: ModelMapping, name: str, file: str) -> Response:
    if file == "csv":
        return _attachment(to_csv(mapping), name, ".mapping.csv", "text/csv")
    return _attachment(files.dumps(mapping), name, ".mapping.json", "application/json")


def send_model(cache: Cache, key: str, name: str) -> Response:
    with ExitStack() as stack:
        if not (opened := cache.open(key, stack)):
            raise NotFound(_GONE)
        if MODEL not in opened:
            raise NotFound("That export failed, and has no model.")
        if _is_archive(opened):
            response = _attachment(archive(opened), name, ".zip", "application/zip")
        else:
            response = _attachment(chunks(opened[MODEL]), name, ".onnx", "application/octet-stream")
            response.content_length = opened[MODEL].seek(0, io.SEEK_END)
            opened[MODEL].seek(0)
        response.call_on_close(stack.pop_all().close)
        return response


def _is_archive(names: Iterable[str]) -> bool:
    return not set(names) <= {MODEL, _MAPPING}


def _url(query: str, file: str, name: str) -> str:
    return f"download?{urlencode({'file': file, 'name': name})}&{query}"


def _safe(name: str) -> str:
    """The name without what is unsafe in a header, or on some file system."""
    return re.sub(r"[^\w.-]+", "_", name).strip("._-") or "model"


def _attachment(body: bytes | Iterator[bytes], name: str, suffix: str, media_type: str) -> Response:
    name = _safe(name) + suffix
    plain = name.encode("ascii", "replace").decode().replace("?", "_")
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(body, headers=headers, mimetype=media_type)
