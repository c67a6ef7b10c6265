"""What the operator gave to TensorBoard. Only these flags name folders or grant trust; a request never does."""

import argparse
import os
import re
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from tensorboard.backend.event_processing.data_ingester import _parse_event_files_spec

from tb_onnx_names.plugin import hosts
from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import Stamp


@dataclass(frozen=True)
class Settings:
    logdirs: tuple[tuple[str, str | None], ...]
    """Each log folder, with the name that `--logdir_spec` puts before its runs."""
    model_dirs: tuple[str, ...]
    imports: tuple[str, ...]
    trust_code: bool
    allowed_hosts: frozenset[str]
    cache_dir: Path
    cache_bytes: int
    timeout: float

    @classmethod
    def of(cls, flags: argparse.Namespace) -> "Settings":
        if flags.logdir:
            logdirs = {os.path.expanduser(flags.logdir): None}
        else:
            # TensorBoard's own parser, so that every spec means to us what it means to TensorBoard.
            logdirs = _parse_event_files_spec(flags.logdir_spec or None)
        cache_home = Path(os.environ.get("XDG_CACHE_HOME", ""))
        return cls(
            logdirs=tuple(logdirs.items()),
            model_dirs=tuple(map(os.path.expanduser, flags.onnx_names_model_dir)),
            imports=tuple(map(os.path.expanduser, flags.onnx_names_import)),
            trust_code=flags.onnx_names_trust_code,
            allowed_hosts=frozenset(map(hosts.name_in, filter(None, [flags.host, *flags.onnx_names_allow_host]))),
            # The XDG specification has a relative path ignored.
            cache_dir=(cache_home if cache_home.is_absolute() else Path.home() / ".cache") / "tb-onnx-names",
            cache_bytes=int(flags.onnx_names_cache_gb * 1e9),
            timeout=flags.onnx_names_timeout,
        )

    @property
    def roots(self) -> tuple[str, ...]:
        return tuple(folder for folder, _ in self.logdirs)

    def import_stamps(self) -> list[Stamp | None]:
        """Changes when the user edits a module that `--onnx_names_import` names, or the package that holds it."""
        paths = []
        for name in self.imports:
            if name.endswith(".py"):
                paths.append(name)
            elif spec := PathFinder.find_spec(name.partition(".")[0], [*sys.path, os.getcwd()]):
                folders = spec.submodule_search_locations or ()
                paths += [spec.origin or "", *(str(path) for each in folders for path in Path(each).rglob("*.py"))]
        return [files.stamp(path) for path in sorted(paths)]

    def as_given(self, path: str) -> str:
        """Spells a path from the log folder or model folder that holds it, as the operator wrote that."""
        for folder in (*self.roots, *self.model_dirs):
            if (below := files.relative(path, files.normal(folder))) is not None:
                return files.join(folder, below)
        return path

    def redact(self, message: str) -> str:
        """Shortens the server's paths in a message. TensorBoard shows the log folder as it was given, and no other."""
        short = {str(Path.home()): "~", os.getcwd(): ".", sys.prefix: "…", str(self.cache_dir): "<cache>"}
        short |= {path: Path(path).name for path in (*self.model_dirs, *self.imports) if os.path.isabs(path)}
        short |= {root: root for root in self.roots if "://" not in root}
        spelled = {spell(path): text for path, text in short.items() for spell in (os.path.realpath, os.path.abspath)}
        paths = "|".join(re.escape(path) for path in sorted(spelled, key=len, reverse=True) if path != os.sep)
        # Only a whole path counts: `/root` is neither in `tree/root`, nor in `/roots` or `/root.txt`.
        return re.sub(rf"(?<![\w./-])(?:{paths})(?![\w-]|\.\w)", lambda match: spelled[match[0]], message)
