"""How long each node of a file takes in ONNX Runtime, in a session with the optimizations that users get."""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime as ort

from tb_onnx_names.checks import runtime, stopping
from tb_onnx_names.checks.kernels import nodes_behind_kernels
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import WrongValues
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import onnx_file
from tb_onnx_names.mapping.times import Timing

_WARM_UP = 2
"""Runs that do not count. The first allocates memory, and the second plans it."""
_FEWEST_RUNS, _MOST_RUNS = 3, 30
_ENOUGH_SECONDS = 0.5
_KERNEL = "_kernel_time"
"""The profiler names an event after its node, with this at the end."""


class _Event(NamedTuple):
    """A stretch of time in the profiler's record, in microseconds."""

    name: str
    start: int
    end: int


def time_nodes(path: Path, offers: Iterable[Feeds]) -> Timing:
    """Times the file on the first of `offers` that it takes. Its nodes must have unique names.

    The profiler slows each node down a little. So it only gives each node's share, and the whole is timed without it.
    """
    with tempfile.TemporaryDirectory() as folder:
        optimized = Path(folder, "optimized.onnx")
        session = _profiling_session(path, optimized)
        try:
            feeds = _first_taken(session, offers)
            runs = len(_timed_runs(session, feeds))
            record = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
            total_us = 1e6 * statistics.median(_timed_runs(session, feeds))
        except runtime.RUNTIME_ERRORS as error:
            raise ExportError(f"ONNX Runtime cannot time the file. Leave out --profile. {error}") from error
        finally:
            session.end_profiling()
            runtime.close(session)
        graph = onnx_file.read(path).graph
        owners = nodes_behind_kernels(onnx_file.read(optimized).graph, graph)

    by_node = _median_times(_events_by_run(record, runs), owners, graph)
    profiled_us = sum(by_node.values())
    scale = total_us / profiled_us if profiled_us else 0
    nodes = {name: microseconds * scale for name, microseconds in by_node.items()}
    return Timing(total_us, profiled_us, nodes, runs, {name: list(array.shape) for name, array in feeds.items()})


def _profiling_session(path: Path, optimized: Path) -> ort.InferenceSession:
    """It writes the graph that it really runs to `optimized`, and its record beside that."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.enable_profiling = True
    options.profile_file_prefix = str(optimized.with_name("profile"))
    options.optimized_model_filepath = str(optimized)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    try:
        return runtime.load(str(path), options)
    except runtime.RUNTIME_ERRORS as error:
        raise ExportError(f"ONNX Runtime cannot load the file to time it. Leave out --profile. {error}") from error


def _first_taken(session: ort.InferenceSession, offers: Iterable[Feeds]) -> Feeds:
    complaints: list[str] = []
    for feeds in offers:
        try:
            with runtime.start(session, feeds) as job:
                if not job.ends_within(stopping.PATIENT_SECONDS):
                    complaints.insert(0, f"It still runs after {stopping.PATIENT_SECONDS} seconds.")
                    break
                job.result()
            return feeds
        except runtime.RUNTIME_ERRORS as error:
            complaints.append(str(error).strip())
        except WrongValues as error:
            complaints.append(str(error))
    raise ExportError(f"The file cannot be timed on these inputs. Give others with --sample. {complaints[0]}")


def _timed_runs(session: ort.InferenceSession, feeds: Feeds) -> list[float]:
    """The seconds of each run that counts."""
    options = ort.RunOptions()
    options.log_severity_level = 4
    seconds: list[float] = []

    def run_often() -> None:
        while len(seconds) < _WARM_UP + _MOST_RUNS:
            start = time.perf_counter()
            session.run(None, feeds, options)
            seconds.append(time.perf_counter() - start)
            if len(seconds) >= _WARM_UP + _FEWEST_RUNS and sum(seconds[_WARM_UP:]) > _ENOUGH_SECONDS:
                break

    def stop() -> None:
        options.terminate = True

    with stopping.Job(run_often, stop) as job:
        job.result()
    return seconds[_WARM_UP:]


def _events_by_run(record: Sequence[dict], runs: int) -> list[list[_Event]]:
    """The kernels' events in each of the last `runs` runs. A run's own event follows those of its kernels.

    The profiler stops at a million events, so a model with a long loop may have fewer runs in the record.
    """
    by_run: list[list[_Event]] = []
    current: list[_Event] = []
    for entry in record:
        if entry["name"] == "model_run":
            by_run.append(current)
            current = []
        elif entry["cat"] == "Node" and entry["name"].endswith(_KERNEL):
            current.append(_Event(entry["name"].removesuffix(_KERNEL), entry["ts"], entry["ts"] + entry["dur"]))
    return by_run[-runs:] or [current]


def _median_times(by_run: list[list[_Event]], owners: dict[str, str], graph: onnx.GraphProto) -> dict[str, float]:
    """By the name of the file's node. The median, since another process may hold up any one run."""
    first_node = graph.node[0].name if graph.node else ""
    times: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(by_run))
    for run, events in enumerate(by_run):
        owner = first_node
        for name, microseconds in _own_times(events):
            owner = owners.get(name, owner)  # A kernel without a name goes with the one before it.
            times[owner][run] += microseconds
    return {name: statistics.median(each) for name, each in times.items()}


def _own_times(events: Sequence[_Event]) -> list[tuple[str, int]]:
    """Each kernel's time, without that of the kernels in its subgraphs. Events are recorded as they end."""
    own_times = []
    outermost: list[_Event] = []
    for event in events:
        own = event.end - event.start
        while outermost and outermost[-1].start >= event.start:
            inner = outermost.pop()
            own -= inner.end - inner.start
        outermost.append(event)
        own_times.append((event.name, max(own, 0)))
    return own_times
