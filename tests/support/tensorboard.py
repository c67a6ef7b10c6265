"""A real TensorBoard on loopback, and a client for the tab's routes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

POST_HEADERS = {"Content-Type": "application/json", "X-Onnx-Names": "1"}

# TensorBoard's own switch for running without TensorFlow, whose import takes most of its start.
_NO_TENSORFLOW = "import sys; sys.modules['tensorboard.compat.notf'] = sys; "
_MAIN = "from tensorboard.main import run_main; run_main()"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(condition, seconds=120):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class TensorBoard:
    """`with TensorBoard("--logdir", logs) as board:` serves at `board.url`, which ends with the path prefix and `/`.

    `cache` is XDG_CACHE_HOME, by default a new folder. `tensorflow=True` lets TensorBoard's own process import it.
    """

    def __init__(self, *flags, cache=None, env=None, cwd=None, tensorflow=False):
        self._scratch = Path(tempfile.mkdtemp(prefix="tensorboard-test-"))
        self.cache = Path(cache or self._scratch / "cache")
        code = _MAIN if tensorflow else _NO_TENSORFLOW + _MAIN
        self._command = [sys.executable, "-P", "-c", code, "--host", "127.0.0.1", *map(str, flags)]
        self._env = os.environ | {"XDG_CACHE_HOME": str(self.cache), "TMPDIR": str(self._scratch)} | (env or {})
        self._cwd, self._port = cwd, 0
        self.start()

    def start(self):
        """After `kill`, on the same port and with the same cache."""
        with open(self._scratch / "log", "wb") as log:
            command = [*self._command, "--port", str(self._port)]
            self.process = subprocess.Popen(
                command, env=self._env, cwd=self._cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self.url = until(self._announced_url)
            self._port = urllib.parse.urlsplit(self.url).port
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def log(self):
        return (self._scratch / "log").read_text(errors="replace")

    def stop(self):
        self.kill()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def kill(self):
        children = self._children()
        self.process.kill()
        self.process.wait()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def workers(self):
        found = []
        for child in self._children():
            with suppress(psutil.Error):
                if "tb_onnx_names.plugin.worker_main" in child.cmdline():
                    found.append(child)
        return found

    def open(self, route, body=None, headers=None, method=None):
        """The response, whatever its status. A route that starts with `/` is TensorBoard's own."""
        url = self.url + (route[1:] if route.startswith("/") else "data/plugin/onnx_names/" + route)
        try:
            return _direct.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=120)
        except urllib.error.HTTPError as response:
            return response

    def get(self, route, **query):
        with self.open(f"{route}?{urllib.parse.urlencode(query)}") as response:
            return json.load(response)

    def post(self, route, **body):
        with self.open(route, json.dumps(body).encode(), POST_HEADERS) as response:
            return json.load(response)

    def run_id(self, name):
        """Waits until the tab lists the run."""
        return until(lambda: next((run["id"] for run in self.get("runs")["runs"] if run["name"] == name), None))

    def wait(self, job, done=lambda job: False):
        """Follows a job to its end, or until `done(job)`."""
        assert "id" in job, job
        while job["state"] in ("queued", "running") and not done(job):
            job = self.get("job", job=job["id"], seen=job["revision"])
        return job

    def export(self, name, **options):
        return self.wait(self.post("export", run=self.run_id(name), **options))

    def review(self, job):
        with self.open(job["review"]) as response:
            return json.load(response)

    def download(self, job, file="model"):
        urls = {download["file"]: download["url"] for download in job["downloads"]}
        assert file in urls, job
        with self.open(urls[file]) as response:
            assert response.status == 200, response.read()
            return response.read()

    def _announced_url(self):
        assert self.process.poll() is None, self.log
        match = re.search(r"TensorBoard \S+ at (http://\S+/) ", self.log)
        return match and match[1]

    def _children(self):
        return psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []
