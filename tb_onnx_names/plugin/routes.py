"""The tab's routes, whose types are in `protocol.py`. Each only parses a request and words the answer.

`one_look` makes a route ask an object store for nothing twice.
"""

import time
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
from tb_onnx_names.options import DEFAULT_MAX_ERROR, DEFAULT_OPSET, NEWEST_OPSET, OLDEST_OPSET, parse_dims
from tb_onnx_names.plugin import catalog, downloads, protocol, web
from tb_onnx_names.plugin.cache import MODEL, Cache
from tb_onnx_names.plugin.command_line import command_line
from tb_onnx_names.plugin.job import Job
from tb_onnx_names.plugin.jobs import Jobs
from tb_onnx_names.plugin.lane import Lane
from tb_onnx_names.plugin.messages import for_the_tab, reword_mapping
from tb_onnx_names.plugin.request_options import parse_max_error
from tb_onnx_names.plugin.run_view import RunView
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.runs import CheckpointInfo, SideFile, one_look

_BUNDLE = Path(__file__).parent / "static" / "index.js"
_STARTING_SECONDS = 10
"""For this long after its start, TensorBoard may lack a run only because it has not read that yet."""


class Plugin(base_plugin.TBPlugin):
    plugin_name = "onnx_names"

    def __init__(self, context: base_plugin.TBContext) -> None:
        self._provider = context.data_provider
        self._settings = Settings.of(context.flags)
        self._cache = Cache(self._settings.cache_dir, self._settings.cache_bytes)
        self._jobs = Jobs(partial(Lane, self._settings, self._cache))
        self._started = time.monotonic()

    def is_active(self) -> bool:
        """TensorBoard opens on its first active tab, and stays there. So ours is active only together with another."""
        return False

    def data_plugin_names(self) -> tuple[str, ...]:
        """Data of any of these makes the tab active. A run without a graph may still have a stored model."""
        graphs = ("graphs", "graph_keras_model", "graph_run_metadata", "graph_run_metadata_graph")
        return (*graphs, "scalars", "histograms", "images", "audio", "text", "hparams")

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/index.js", tab_name="ONNX")

    def get_plugin_apps(self) -> dict[str, WSGIApplication]:
        routes: dict[str, tuple[str, web.Handler]] = {
            "/runs": ("GET", self._runs),
            "/run": ("GET", self._run),
            "/outline": ("GET", self._outline),
            "/dims": ("GET", _dims),
            "/max_error": ("GET", _max_error),
            "/preview": ("POST", partial(self._submit, "preview")),
            "/export": ("POST", partial(self._submit, "export")),
            "/held": ("POST", self._held),
            "/command": ("POST", self._command),
            "/job": ("GET", self._job),
            "/cancel": ("POST", self._cancel),
            "/review": ("GET", self._review),
            "/download": ("GET", self._download),
        }
        apps = {path: web.route(method, handler, self._settings) for path, (method, handler) in routes.items()}
        # The page's code is no secret, and must load in order to say why a route was refused.
        return apps | {"/index.js": _bundle}

    @one_look()
    def _runs(self, request: Request) -> protocol.RunList:
        runs = [entry.summary() for entry in catalog.listed_runs(self._run_names(request), self._settings)]
        opsets = list(range(NEWEST_OPSET, OLDEST_OPSET - 1, -1))
        return protocol.RunList(runs, opsets, DEFAULT_OPSET, dict(DEFAULT_MAX_ERROR.items()))

    @one_look()
    def _run(self, request: Request) -> protocol.RunDetails:
        args = request.args
        asked = protocol.ExportRequest(
            args["run"],
            args.get("checkpoint"),
            compared=args.get("compared"),
            sample=args.get("sample"),
            signature=args.get("signature"),
            untrained="untrained" in args,
        )
        entry = self._entry(request, asked.run)
        details = entry.details(asked)
        if entry.imported:
            details.downloads = downloads.of_mapping(f"run={asked.run}", downloads.stem(entry.name), None)
        return details

    @one_look()
    def _outline(self, request: Request) -> protocol.Review:
        return self._reviewed(self._entry(request, request.args["run"]).outline(request.args.get("signature")))

    @one_look()
    def _submit(self, kind: protocol.Kind, request: Request) -> protocol.JobStatus:
        asked = web.body(request, protocol.ExportRequest)
        entry = self._entry(request, asked.run)
        job = Job(kind, entry, asked)
        if not (cached := job.held_in(self._cache)):
            entry.check(job.request)
        self._jobs.submit(job, cached)
        return self._status(job)

    @one_look()
    def _held(self, request: Request) -> protocol.Held:
        """Whether the cache holds an export. It starts no work."""
        asked = web.body(request, protocol.ExportRequest)
        job = Job("export", self._entry(request, asked.run), asked)
        if not (cached := job.held_in(self._cache, request.args.get("attempt", ""))):
            return protocol.Held(None)
        job.outcome = cached
        job.update(state="done" if MODEL in cached.sizes else "failed")
        return protocol.Held(self._status(job))

    @one_look()
    def _command(self, request: Request) -> protocol.Command:
        asked = web.body(request, protocol.ExportRequest)
        entry = self._entry(request, asked.run)
        job = Job("export", entry, asked)
        options = job.options_in(entry)
        weights = self._path_of(entry.checkpoint(job.request))
        sample = self._path_of(entry.sample(job.request))
        compared = self._path_of(entry.compared(job.request))
        imports = tuple(name for name in options.imports if name not in self._jobs.broken_imports)
        options = replace(options, weights=weights, sample=sample, imports=imports)
        return protocol.Command(command_line(entry.folder, downloads.stem_of(job) + ".onnx", options, compared))

    def _path_of(self, file: CheckpointInfo | SideFile | None) -> str | None:
        return self._settings.as_given(file.path) if file else None

    def _job(self, request: Request) -> protocol.JobStatus:
        """With `seen`, waits a while for a revision after that one."""
        return self._status(self._jobs.get(request.args["job"], request.args.get("seen", type=int)))

    def _cancel(self, request: Request) -> protocol.JobStatus:
        return self._status(self._jobs.cancel(web.body(request, protocol.CancelRequest).job))

    def _review(self, request: Request) -> protocol.Review:
        job, _ = self._addressed("preview" if request.args["kind"] == "preview" else "export", request)
        return self._reviewed(downloads.mapping_in(self._cache, job.key(request.args["attempt"])))

    def _download(self, request: Request) -> Response:
        file, name = request.args["file"], request.args.get("name", "")
        if file not in ("model", "mapping", "csv"):
            raise NotFound("There is no such file.")
        try:
            if "run" in request.args and file != "model":
                return downloads.send_mapping(self._entry(request, request.args["run"]).outline(None), name, file)
            key = self._obtain(request)
            if file == "model":
                return downloads.send_model(self._cache, key, name)
            return downloads.send_mapping(downloads.mapping_in(self._cache, key), name, file)
        except ExportError as error:
            # With status 200, a browser would save the refusal as the file.
            raise NotFound(for_the_tab(str(error), self._settings)) from error

    def _obtain(self, request: Request) -> str:
        """The key of the export that a link addresses, which is made again if the cache has lost it."""
        job, entry = self._addressed("export", request)
        if cached := job.held_in(self._cache, request.args.get("attempt", "")):
            return job.key(cached.attempt)
        entry.check(job.request)
        self._jobs.submit(job, None)
        self._jobs.wait(job)
        if not job.outcome.sizes:
            raise ExportError(job.outcome.error or "The export was cancelled.")
        return job.key(job.outcome.attempt)

    @one_look()
    def _addressed(self, kind: protocol.Kind, request: Request) -> tuple[Job, RunView]:
        """The job that a link stands for, which is not queued, and its run."""
        asked = web.decoded(request.args["export"], protocol.ExportRequest)
        # Another site can send a GET, but cannot know a version, and so starts no work.
        if not asked.version:
            raise NotFound("That link lacks the version of its export.")
        entry = self._entry(request, asked.run)
        return Job(kind, entry, asked), entry

    def _run_names(self, request: Request) -> list[str]:
        context, experiment = plugin_util.context(request.environ), plugin_util.experiment_id(request.environ)
        return [run.run_name for run in self._provider.list_runs(context, experiment_id=experiment)]

    def _entry(self, request: Request, run_id: str) -> RunView:
        """The run with that id. Just after TensorBoard's start, it waits for the run to be listed."""
        while True:
            try:
                return catalog.find(self._run_names(request), run_id, self._settings)
            except ExportError:
                if time.monotonic() - self._started > _STARTING_SECONDS:
                    raise
                time.sleep(0.1)

    def _reviewed(self, mapping: ModelMapping) -> protocol.Review:
        reword_mapping(mapping, self._settings)
        return protocol.Review(mapping, review(mapping))

    def _status(self, job: Job) -> protocol.JobStatus:
        # The outcome is set first, so a status that has ended finds its own.
        status, outcome = job.status, job.outcome
        return msgspec.structs.replace(
            status,
            error=outcome.error and for_the_tab(outcome.error, self._settings),
            choice=outcome.choice,
            warning=outcome.warning and for_the_tab(outcome.warning, self._settings),
            review=f"review?kind={job.kind}&{downloads.address(job)}" if outcome.sizes else None,
            cached=outcome.cached,
            downloads=downloads.of_job(job),
        )


@Request.application
def _bundle(request: Request) -> Response:
    return http_util.Respond(request, _BUNDLE.read_bytes(), "text/javascript")


def _dims(request: Request) -> protocol.Dims:
    return protocol.Dims(list(parse_dims(request.args["text"], request.args["input"])))


def _max_error(request: Request) -> protocol.MaxError:
    return protocol.MaxError(parse_max_error(request.args["text"]))
