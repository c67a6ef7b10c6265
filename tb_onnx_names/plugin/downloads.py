"""A job's files as attachments. A model is streamed, as one archive where it has external data."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO
from urllib.parse import quote

from werkzeug import Response
from werkzeug.exceptions import NotFound

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.plugin.cache import MODEL, Cache, chunks
from tb_onnx_names.plugin.job import Job
from tb_onnx_names.plugin.protocol import Download

_MAPPING = files.mapping_path(MODEL).name
_GONE = "That export is no longer in the cache. Export again."
_LONGEST_STEM = 60


def stem(run_name: str) -> str:
    """What a run's files are called: `fit/train` gives `fit`. It is safe in a header and on any file system."""
    name = re.sub(r"[^\w.-]+", "_", re.sub(r"(^|[/\\])(train|\.)$", "", run_name))
    return name[-_LONGEST_STEM:].strip("._-") or "model"


def of_job(job: Job) -> list[Download]:
    sizes = job.outcome.sizes if job.kind == "export" else {}
    links = of_mapping(f"job={job.id}", job.run_name, sizes[_MAPPING]) if _MAPPING in sizes else []
    if job.status.state != "done" or MODEL not in sizes:
        return links
    size = sum(sizes.values()) if _is_archive(job) else sizes[MODEL]
    return [Download("model", f"download?job={job.id}&file=model", _model_name(job), size), *links]


def of_mapping(query: str, run_name: str, size: int | None) -> list[Download]:
    return [
        Download("mapping", f"download?{query}&file=mapping", _mapping_name(run_name, "mapping"), size),
        Download("csv", f"download?{query}&file=csv", _mapping_name(run_name, "csv"), None),
    ]


def mapping_of(job: Job, cache: Cache) -> ModelMapping:
    with ExitStack() as stack:
        if _MAPPING not in job.outcome.sizes:
            raise ExportError("That export has no mapping.")
        if not (opened := cache.open(job.outcome.key, stack, [_MAPPING])):
            raise ExportError(_GONE)
        return files.loads(opened[_MAPPING].read(), _MAPPING)


def send_mapping(mapping: ModelMapping, run_name: str, file: str) -> Response:
    if file not in ("mapping", "csv"):
        raise NotFound("There is no such file.")
    body, media_type = (to_csv(mapping), "text/csv") if file == "csv" else (files.dumps(mapping), "application/json")
    return _attachment(body, _mapping_name(run_name, file), media_type)


def send_model(job: Job, cache: Cache) -> Response:
    if job.status.state != "done" or MODEL not in job.outcome.sizes:
        raise NotFound("That export has no model.")
    with ExitStack() as stack:
        if not (opened := cache.open(job.outcome.key, stack, job.outcome.sizes if _is_archive(job) else [MODEL])):
            raise NotFound(_GONE)
        if _is_archive(job):
            response = _attachment(archive(opened), _model_name(job), "application/zip")
        else:
            response = _attachment(chunks(opened[MODEL]), _model_name(job), "application/octet-stream")
            response.content_length = opened[MODEL].seek(0, io.SEEK_END)
            opened[MODEL].seek(0)
        response.call_on_close(stack.pop_all().close)
        return response


def archive(members: dict[str, BinaryIO]) -> Iterator[bytes]:
    """A zip file, piece by piece. The members keep their names, since the model names its data file."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as zipped:
        for name, file in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            with zipped.open(info, "w", force_zip64=True) as member:
                for chunk in chunks(file):
                    member.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()


class _Pipe(io.BytesIO):
    """It does not tell its position, so `zipfile` never seeks, and writes each size after its data."""

    def tell(self) -> int:
        raise OSError

    def drain(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


def _is_archive(job: Job) -> bool:
    return not job.outcome.sizes.keys() <= {MODEL, _MAPPING}


def _model_name(job: Job) -> str:
    return stem(job.run_name) + (".zip" if _is_archive(job) else ".onnx")


def _mapping_name(run_name: str, file: str) -> str:
    return stem(run_name) + (".mapping.csv" if file == "csv" else ".mapping.json")


def _attachment(body: bytes | Iterator[bytes], name: str, media_type: str) -> Response:
    plain = name.encode("ascii", "replace").decode().replace("?", "_")
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(body, headers=headers, mimetype=media_type)
