#!/usr/bin/env bash
# Tests a wheel in the Windows builds of Python, TensorFlow and ONNX Runtime, on Linux under Wine.
#
#     scripts/test_on_windows.sh dist/tb_onnx_names-*.whl [ARGUMENTS FOR PYTEST]
#
# Without arguments for pytest it runs tests/test_every_system.py. It needs micromamba, and installs Wine with apt if
# that is missing. All else goes into $WINDOWS_HOME, about 3 GB, which later calls use again.
set -euo pipefail

wheel=$(realpath "${1:?give the wheel to test}")
shift
cd "$(dirname "$0")/.."
home=${WINDOWS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/tb-onnx-names-wine}
python_version=3.11

export WINEPREFIX=$home/drive WINEDEBUG=-all
# Without .NET and a browser engine, Wine does not offer to download them.
export WINEDLLOVERRIDES="mscoree,mshtml="
unset PYTHONPATH

if ! command -v wine >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends wine wine64 >/dev/null
fi
trap 'wineserver --kill || true' EXIT

if [ ! -e "$home/is-set-up" ]; then
    micromamba create --quiet --yes --prefix "$home/python" --channel conda-forge --platform win-64 "python=$python_version"
    python3 -m venv "$home/tools"
    "$home/tools/bin/pip" install --quiet uv
    wine winecfg -v win10 </dev/null
    touch "$home/is-set-up"
fi

# Unlike pip, uv also reads the conditions of dependencies for a system other than its own.
"$home/tools/bin/uv" pip install --quiet --target "$home/python/Lib/site-packages" \
    --python-platform x86_64-pc-windows-msvc --python-version "$python_version" \
    --reinstall-package tb-onnx-names "$wheel" tf-keras hypothesis psutil pytest

# NumPy calls functions that Wine's C runtime does not have. Microsoft's came with Python.
export WINEDLLOVERRIDES+=";ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1,msvcp140_2=n,b"
# Python under Wine needs pipes for its standard streams.
wine "$home/python/python.exe" -m pytest -p no:cacheprovider "${@:-tests/test_every_system.py}" </dev/null 2>&1 | cat
