"""Adds ONNX Runtime's times to a mapping."""

from collections import defaultdict
from dataclasses import dataclass

from tb_onnx_names.mapping.schema import ModelMapping, Profile, scopes_down_to


@dataclass(frozen=True)
class Timing:
    """The microseconds of one run of a file."""

    total_us: float
    """Without the profiler."""
    profiled_us: float
    """The sum that the profiler gave for the nodes, before their times were scaled to `total_us`."""
    nodes: dict[str, float]
    """By name. A node that was optimized away, or into a heavier one, is missing."""
    runs: int
    inputs: dict[str, list[int]]


def add_times(mapping: ModelMapping, timing: Timing) -> None:
    """Gives each node its time, and each scope the sum over its nodes and those of the scopes below it."""
    by_scope: defaultdict[str, float] = defaultdict(float)
    for node in mapping["nodes"]:
        node["time_us"] = round(timing.nodes.get(node["name"], 0.0), 2)
        for path in scopes_down_to(node["scope"]):
            by_scope[path] += node["time_us"]
    for scope in mapping["scopes"]:
        scope["time_us"] = round(by_scope[scope["path"]], 2)
    mapping["profile"] = Profile(time_us=round(timing.total_us, 2), runs=timing.runs, inputs=timing.inputs)
