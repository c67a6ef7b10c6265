"""Fuzzes the routes of a TensorBoard that it starts on loopback: `python -m fuzz.tab_requests [CASES] [SEED]`.

A request that is accepted is followed to its end. A traceback in TensorBoard's log, or a lost worker, is a finding.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

from fuzz._values import TEXTS, spoil_bytes, spoil_json
from tests.support.run_folders import log, save
from tests.support.tensorboard import POST_HEADERS, TensorBoard

HOSTS = ["", "null", "http://", "http://[", "http://a.test:x", "http://a.test:99999", "a.test,,", "[::1", "é", "@"]


def send(board: TensorBoard, job: dict, rng: random.Random) -> tuple[str, object]:
    """Returns how the request ended, and the request."""
    headers = dict(POST_HEADERS)
    if rng.random() < 0.1:
        names = rng.sample(["Origin", "Host", "X-Forwarded-Host", "Sec-Fetch-Site", "Content-Type"], 2)
        headers |= {name: rng.choice(HOSTS) for name in names}
    if rng.random() < 0.3:
        route, body = rng.choice(["runs", "run", "outline", "max_error", "job", "review", "download"]), None
        query = {"run": job["request"]["run"], "job": job["id"], "seen": "0", "file": "csv", "signature": "keras"}
        query |= {"text": "1%", "sample": "0", "compared": "0"}
        query = {key: rng.choice([value, value, rng.choice(TEXTS)]) for key, value in query.items()}
        route += "?" + urlencode(rng.sample(list(query.items()), 6), errors="surrogateescape")
    else:
        route = rng.choice(["export", "preview", "command", "command", "cancel"])
        whole = {"job": job["id"]} if route == "cancel" else job["request"]
        text = json.dumps(whole).encode()
        body = spoil_bytes(text, rng) if rng.random() < 0.2 else json.dumps(spoil_json(whole, rng)).encode()
    with board.open(route, body, headers) as response:
        answer = response.read()
    if body is None or response.status != 200:
        return str(response.status), (route, headers, body)
    answer = json.loads(answer)
    ending = board.wait(answer)["state"] if "id" in answer else next(iter(answer))
    return ending, (route, headers, body)


def main(cases: int = 10_000, seed: int = 0) -> None:
    rng, endings, findings = random.Random(seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder:
        log(Path(folder, "train"))
        save(Path(folder, "last.keras"))
        with TensorBoard("--logdir", folder) as board:
            options = {"shapes": {"x": "rows, 3"}, "rename": {"x": "y"}, "inputs": ["x"], "outputs": ["hidden"]}
            options |= {"dtypes": {"x": "uint8"}, "metadata": {"a": "b"}}
            job = board.export("train", **options)
            assert job["state"] == "done", job
            for _ in range(cases):
                logged = len(board.log)
                ending, request = send(board, job, rng)
                endings[ending] += 1
                if "Traceback" in (news := board.log[logged:]) or "worker ended" in news:
                    findings += 1
                    print(f"{request!r:.700}\n{news[-1200:]}", flush=True)
    print(f"{cases:,} requests, {findings} findings: {dict(endings)}")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
