"""The demo's log folder, trained once for a whole test session, by the real command."""

import os
import subprocess
import sys

from filelock import FileLock


def demo_logs(tmp_path_factory):
    """Shared by all tests and workers: copy it before writing to it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(base / "demo.lock"):
        command = [sys.executable, "-m", "tb_onnx_names", "demo", "--no-serve", "--logdir", base / "demo"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return base / "demo"
