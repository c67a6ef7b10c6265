"""The docs are true: their code runs, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.demo import demo_logs
from tests.support.doc_blocks import BIN, CHECKOUT, blocks

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
WITH_CODE = [page for page in PAGES if {"python", "sh"} & {block[0] for block in blocks(page)}]
# It needs an older Keras, so `scripts/check_stack.py pretrained` runs it.
WITH_CODE.remove(CHECKOUT / "docs/pretrained.md")


def run(page, folder):
    return subprocess.run(
        [sys.executable, "-m", "tests.support.doc_blocks", page],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(CHECKOUT), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path, tmp_path_factory):
    for name in "logs", "demo_logs":
        shutil.copytree(demo_logs(tmp_path_factory), tmp_path / name)
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_block_escapes_under_another_language(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert not {"", "py", "bash", "shell", "console"} & {language for language, _, _ in blocks(page)}


@pytest.mark.parametrize(
    "language, code",
    [
        ("python", "1 / 0"),
        ("sh", "false | cat\ntrue"),
        ("sh", "make no-such-target"),
        ("sh", "pip install '.[no-such-extra]'"),
        ("sh", "tb-onnx-names export --no-such-flag"),
        ("sh", "tensorboard --no-such-flag"),
    ],
)
def test_a_wrong_block_fails(tmp_path, language, code):
    (page := tmp_path / "page.md").write_text(f"```sh\ntouch begun\n```\n\n```{language}\n{code}\n```\n")
    assert run(page, tmp_path).returncode != 0
    assert (tmp_path / "begun").exists()
