"""The tab's routes, whose types are in `protocol.py`. Each only parses a request and words the answer."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from wsgiref.types import WSGIApplication

import msgspec
from tensorboard import plugin_util
from tensorboard.backend import http_util
from tensorboard.plugins import base_plugin
from werkzeug import Request, Response
from werkzeug.exceptions import NotFound

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.review import review
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import DEFAULT_OPSET, NEWEST_OPSET, OLDEST_OPSET, parse_dims
from tb_onnx_names.plugin import catalog, downloads, protocol, web
from tb_onnx_names.plugin.cache import Cache
from tb_onnx_names.plugin.command_line import export_command_line
from tb_onnx_names.plugin.job import Job
from tb_onnx_names.plugin.jobs import Jobs
from tb_onnx_names.plugin.lane import Lane, cached_outcome
from tb_onnx_names.plugin.settings import Settings

_BUNDLE = Path(__file__).parent / "static" / "index.js"


class Plugin(base_plugin.TBPlugin):
    plugin_name = "onnx_names"

    def __init__(self, context: base_plugin.TBContext) -> None:
        self._provider = context.data_provider
        self._settings = Settings.of(context.flags)
        self._cache = Cache(self._settings.cache_dir, self._settings.cache_bytes)
        self._jobs = Jobs(partial(Lane, self._settings, self._cache))

    def is_active(self) -> bool:
        """A run without a graph may have a stored model, and one without either gets its remedy in the tab."""
        return bool(self._provider and self._settings.logdirs)

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/index.js", tab_name="ONNX")

    def get_plugin_apps(self) -> dict[str, WSGIApplication]:
        routes: dict[str, tuple[str, web.Handler]] = {
            "/index.js": ("GET", self._bundle),
            "/runs": ("GET", self._runs),
            "/run": ("GET", self._run),
            "/outline": ("GET", self._outline),
            "/dims": ("GET", _dims),
            "/preview": ("POST", partial(self._submit, "preview")),
            "/export": ("POST", partial(self._submit, "export")),
            "/command": ("POST", self._command),
            "/job": ("GET", self._job),
            "/cancel": ("POST", self._cancel),
            "/review": ("GET", self._review),
            "/download": ("GET", self._download),
        }
        return {path: web.route(method, handler, self._settings.redact) for path, (method, handler) in routes.items()}

    def _bundle(self, request: Request) -> Response:
        return http_util.Respond(request, _BUNDLE.read_bytes(), "text/javascript")

    def _runs(self, request: Request) -> protocol.RunList:
        runs = [entry.summary() for entry in catalog.listed_runs(self._run_names(request), self._settings)]
        return protocol.RunList(runs, list(range(NEWEST_OPSET, OLDEST_OPSET - 1, -1)), DEFAULT_OPSET)

    def _run(self, request: Request) -> protocol.RunDetails:
        run_id = request.args["run"]
        entry, job = self._entry(request, run_id), self._jobs.latest_export(run_id)
        links = downloads.of_mapping(f"run={run_id}", entry.name, None) if entry.imported else []
        return msgspec.structs.replace(entry.details(), job=job and self._view(job, entry), downloads=links)

    def _outline(self, request: Request) -> protocol.Review:
        return _reviewed(self._entry(request, request.args["run"]).outline(request.args.get("signature")))

    def _submit(self, kind: protocol.Kind, request: Request) -> protocol.JobStatus:
        asked = web.body(request, protocol.ExportRequest)
        entry = self._entry(request, asked.run)
        job = Job(kind, entry, asked)
        self._jobs.submit(job, cached_outcome(self._cache, job.key_in(entry)))
        return self._view(job)

    def _command(self, request: Request) -> protocol.Command:
        asked = web.body(request, protocol.ExportRequest)
        entry = self._entry(request, asked.run)
        _, options, checkpoint = entry.resolve(asked)
        options = replace(options, weights=self._settings.as_given(checkpoint.path) if checkpoint else None)
        return protocol.Command(export_command_line(entry.folder, downloads.stem(entry.name) + ".onnx", options))

    def _job(self, request: Request) -> protocol.JobStatus:
        seen = request.args.get("seen", type=int)
        job = self._jobs.get(request.args["job"], seen)
        return self._view(job, catalog.RunView(job.run_name, job.folder, self._settings) if seen is None else None)

    def _cancel(self, request: Request) -> protocol.JobStatus:
        return self._view(self._jobs.cancel(web.body(request, protocol.CancelRequest).job))

    def _review(self, request: Request) -> protocol.Review:
        return _reviewed(downloads.mapping_of(self._jobs.get(request.args["job"]), self._cache))

    def _download(self, request: Request) -> Response:
        file = request.args["file"]
        try:
            if "run" in request.args:
                entry = self._entry(request, request.args["run"])
                return downloads.send_mapping(entry.outline(None), entry.name, file)
            job = self._jobs.get(request.args["job"])
            if file == "model":
                return downloads.send_model(job, self._cache)
            return downloads.send_mapping(downloads.mapping_of(job, self._cache), job.run_name, file)
        except ExportError as error:
            # With status 200, a browser would save the refusal as the file.
            raise NotFound(self._settings.redact(str(error))) from error

    def _run_names(self, request: Request) -> list[str]:
        context, experiment = plugin_util.context(request.environ), plugin_util.experiment_id(request.environ)
        return [run.run_name for run in self._provider.list_runs(context, experiment_id=experiment)]

    def _entry(self, request: Request, run_id: str) -> catalog.RunView:
        return catalog.find(self._run_names(request), run_id, self._settings)

    def _view(self, job: Job, entry: catalog.RunView | None = None) -> protocol.JobStatus:
        """With a new look at its run, it also tells whether the job is out of date."""
        return msgspec.structs.replace(
            job.status,
            error=job.outcome.error and self._settings.redact(job.outcome.error),
            has_review=bool(job.outcome.sizes),
            cached=job.outcome.cached,
            out_of_date=entry is not None and job.version != job.version_in(entry),
            downloads=downloads.of_job(job),
        )


def _dims(request: Request) -> protocol.Dims:
    return protocol.Dims(list(parse_dims(request.args["text"], request.args["input"])))


def _reviewed(mapping: ModelMapping) -> protocol.Review:
    return protocol.Review(mapping, review(mapping))
