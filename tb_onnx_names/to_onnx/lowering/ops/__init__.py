"""Our own lowerings, a file to a family: the ops that nearly every model has, where tf2onnx's are slow or leave
clutter, and those for which it has none or a wrong one."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
