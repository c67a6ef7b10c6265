"""Builds the tab with npm on the way to a wheel, an sdist or an editable install. pyproject.toml holds the rest."""

import shutil
import subprocess
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

ROOT = Path(__file__).resolve().parent
BUNDLE = ROOT / "tb_onnx_names" / "plugin" / "static" / "index.js"


def build_tab() -> None:
    if (ROOT / "PKG-INFO").exists() and BUNDLE.exists():
        return  # an sdist carries the bundle
    npm = shutil.which("npm")
    if not npm or not shutil.which("node"):
        raise SystemExit(
            "error: building tb-onnx-names from a checkout needs Node.js 20 or newer, with npm, for its TensorBoard "
            "tab. Install it from https://nodejs.org, or install a wheel or sdist, which need no Node.js."
        )
    for arguments in ["ci", "--include=dev", "--no-audit", "--no-fund"], ["run", "build"]:
        if subprocess.run([npm, *arguments], cwd=ROOT / "frontend").returncode:
            raise SystemExit(f"error: `npm {' '.join(arguments)}` failed in frontend/. It needs Node.js 20 or newer.")


class BuildPy(build_py):
    def run(self) -> None:
        build_tab()
        super().run()


class Sdist(sdist):
    def run(self) -> None:
        build_tab()
        super().run()


setup(
    packages=[*find_namespace_packages(include=["tb_onnx_names", "tb_onnx_names.*"]), "tb_onnx_names.demo"],
    package_dir={"tb_onnx_names": "tb_onnx_names", "tb_onnx_names.demo": "demo"},
    cmdclass={"build_py": BuildPy, "sdist": Sdist},
)
