"""Runs each measurement in a process of its own, and prints tables."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a module's function in a new Python process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quiet) as pool:
        return pool.submit(function, *arguments).result()


def _quiet() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def peak_bytes() -> int:
    """Of this process, imports included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def clocked(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def saved(folder: Path, name: str, seed: int = 0) -> Path:
    """The `.keras` file of one of the models, made on first use."""
    path = folder / f"{name}-{seed}.keras"
    if not path.exists():
        fresh(_save, name, seed, path)
    return path


def _save(name: str, seed: int, path: Path) -> None:
    from benchmarks import models

    models.seeded(models.maker(name), seed).save(path)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
