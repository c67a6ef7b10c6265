"""What a request may not do. Nothing here starts a worker, and the last check of each test says so."""

import json
import socket
from urllib.parse import urlencode

import pytest

from tb_onnx_names.plugin.web import MAX_BODY_BYTES
from tests.support.run_folders import log, save
from tests.support.tensorboard import POST_HEADERS, TensorBoard


@pytest.fixture(scope="module")
def shared_board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    for experiment in ("logs/fit", "private"):
        log(folder / experiment / "train")
        save(folder / experiment / "last.keras")
    with TensorBoard(
        "--logdir", folder / "logs", "--onnx_names_allow_host", "Board.test", "--onnx_names_allow_host", "inner.test"
    ) as board:
        board.run, board.folder = board.run_id("fit/train"), folder
        yield board


@pytest.fixture
def board(shared_board):
    yield shared_board
    assert not shared_board.workers()
    assert "Traceback" not in shared_board.log


def post(board, route, headers=POST_HEADERS, **fields):
    return board.open(route, json.dumps({"run": board.run, **fields}).encode(), headers)


@pytest.mark.parametrize("route", ["export", "preview", "cancel"])
@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT", "OPTIONS"])
def test_work_starts_only_on_post_and_no_preflight_is_granted(board, route, method):
    response = board.open(f"{route}?run={board.run}", headers=POST_HEADERS, method=method)
    assert response.status == 405
    assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "text/plain"},
        {"Content-Type": "application/json"},
        POST_HEADERS | {"Sec-Fetch-Site": "cross-site"},
        POST_HEADERS | {"Sec-Fetch-Site": "same-site"},
        POST_HEADERS | {"Origin": "https://other.test"},
        POST_HEADERS | {"Origin": "null"},
        POST_HEADERS | {"Origin": "http://board.test:1", "Host": "board.test:2"},
        POST_HEADERS | {"Origin": "http://["},
        POST_HEADERS | {"Origin": "http://127.0.0.1:1"},
        POST_HEADERS | {"Origin": "https://other.test", "X-Forwarded-Host": "board.test"},
    ],
)
def test_a_request_from_another_site_is_refused(board, headers):
    assert post(board, "export", headers).status == 403


def test_another_site_cannot_read_either(board):
    assert board.open("runs", headers={"Sec-Fetch-Site": "cross-site"}).status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://board.test", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "http://board.test:8080", "Host": "board.test:8080"},
        {"Origin": "http://board.test:8080", "Host": "board.test"},
        {"Origin": "http://board.test", "X-Forwarded-Host": "board.test:80, inner.test"},
    ],
)
def test_the_page_is_let_through_behind_a_proxy(board, headers):
    assert "command" in json.load(post(board, "command", POST_HEADERS | headers))


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": host} for host in ("localhost:1", "LOCALHOST.", "a.localhost", "10.1.2.3:80", "[::1]:6006")),
        {"Host": f"{socket.gethostname()}:6006"},
        {"Host": "board.test:8080"},
        {"Host": "https-proxy.test", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_the_tab_answers_under_the_machines_own_names(board, headers):
    assert json.load(board.open("runs", headers=headers))["runs"]


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        *((name, {"Host": f"{name}:6006"}) for name in ("other.test", "localhost.other.test", "127.0.0.1.other.test")),
        ("other.test", {"Host": "other.test", "X-Forwarded-Host": "localhost", "X-Forwarded-Proto": "https"}),
        ("other.test", {"X-Forwarded-Host": "other.test"}),
    ],
)
def test_any_other_name_is_refused_with_the_flag_that_allows_it(board, name, headers):
    for response in (board.open("download?file=model", headers=headers), post(board, "export", POST_HEADERS | headers)):
        assert response.status == 403
        assert json.load(response)["error"].endswith(f"--onnx_names_allow_host {name}")


@pytest.mark.parametrize("version", [None, "guessed"])
def test_a_link_without_the_right_version_starts_no_work(board, version):
    query = urlencode({"file": "model", "export": json.dumps({"run": board.run, "version": version})})
    assert board.open(f"download?{query}").status == 404


@pytest.mark.parametrize("field", ["weights", "imports", "custom_objects", "trust_code", "path"])
def test_a_request_can_neither_name_a_path_nor_grant_trust(board, field):
    response = post(board, "export", **{field: True if field == "trust_code" else "last.keras"})
    assert response.status == 400
    assert field in json.load(response)["error"]


def test_a_path_is_no_id(board):
    for path in ["fit/train", "../private/train", str(board.folder / "private/train")]:
        assert "no longer in the log folder" in board.post("export", run=path)["error"]
    for path in ["last.keras", str(board.folder / "private/last.keras")]:
        assert "checkpoint is no longer" in board.post("export", run=board.run, checkpoint=path)["error"]
        assert "sample is no longer" in board.post("export", run=board.run, sample=path)["error"]
        assert "ONNX file is no longer" in board.post("export", run=board.run, compared=path)["error"]
        assert board.open(f"download?run={board.run}&file={path}").status == 404


def test_a_bad_option_is_refused_in_words(board):
    assert "13 or higher" in board.post("export", run=board.run, opset=3)["error"]
    assert "'2.5' in the shape of 'x'" in board.post("export", run=board.run, shapes={"x": "2.5"})["error"]


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"run": 1}', pytest.param(b"[" * 99_999, id="deep")])
def test_a_body_that_is_no_request_is_refused(board, body):
    assert board.open("export", body, POST_HEADERS).status == 400


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(board, chunked):
    body = json.dumps({"run": board.run}).encode() + b" " * MAX_BODY_BYTES
    assert board.open("export", iter([body]) if chunked else body, POST_HEADERS).status == 413
