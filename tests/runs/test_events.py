import io
import os

from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto import event_pb2, graph_pb2

from tb_onnx_names.runs import events, files
from tests.support.run_folders import graph_event, log, log_events, refusal, select


def graph(name, **arguments):
    return graph_event((name, "Const"), **arguments)


def noise(size):
    return event_pb2.Event(wall_time=1, step=size, summary={"value": [{"tag": "x" * size, "simple_value": 1}]})


def op_name(run):
    return graph_pb2.GraphDef.FromString(select(run).graph.data).node[0].name


@given(
    st.lists(st.integers(0, 2000), max_size=6), st.integers(1, 2000), st.sampled_from([0, 1, 300, -1]), st.booleans()
)
def test_a_graph_is_found_among_events_of_any_size(tmp_path_factory, sizes, name_size, step, dated):
    run = tmp_path_factory.mktemp("run")
    log_events(run, *map(noise, sizes), graph("a" * name_size, step=step, wall_time=dated), *map(noise, sizes))
    assert op_name(run) == "a" * name_size


def test_the_newest_graph_wins_within_and_across_files(tmp_path):
    log_events(tmp_path, graph("first", wall_time=1), graph("second", wall_time=2), begun=2)
    assert op_name(tmp_path) == "second"
    log_events(tmp_path, graph("third", wall_time=3), begun=1)
    assert op_name(tmp_path) == "third"


def test_a_torn_last_event_changes_nothing_and_counts_once_it_is_whole(tmp_path):
    whole = log_events(tmp_path, graph("old")).stat().st_size
    path = log_events(tmp_path, graph("new", wall_time=2))
    data = path.read_bytes()
    for size in range(whole, len(data)):
        path.write_bytes(data[:size])
        assert op_name(tmp_path) == "old"
    path.write_bytes(data + bytes(100))
    assert op_name(tmp_path) == "new"


def test_a_graph_with_a_flipped_bit_is_not_used(tmp_path):
    path = log_events(tmp_path, graph("weights"))
    path.write_bytes(path.read_bytes().replace(b"weights", b"weighus"))
    assert "no graph" in refusal(tmp_path)


def test_a_file_that_is_written_anew_is_read_anew(tmp_path):
    path = log_events(tmp_path, graph("old"))
    assert op_name(tmp_path) == "old"
    os.truncate(path, 0)
    log_events(tmp_path, graph("new"), noise(500))
    assert op_name(tmp_path) == "new"


def test_large_events_are_skipped_and_only_new_ones_are_read_again(tmp_path, monkeypatch):
    read = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            read.append(size)
            return super().read(size)

    path = log(tmp_path)
    log_events(tmp_path, *[noise(100_000)] * 5)
    monkeypatch.setattr(files, "opened", Counting)
    for budget, appended in (15_000, []), (0, []), (1_000, [noise(10)]):
        if appended:
            log_events(tmp_path, *appended)
        read.clear()
        assert [record.name for record in events.graph_records(files.stamp(str(path)))] == ["keras"]
        assert sum(read) <= budget
