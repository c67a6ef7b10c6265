"""The lowerings, a file to a family of ops. Importing this package registers them all.

The files `strings*.py` lower TensorFlow's string ops. The files `text_*.py` hold what those are built from, and the
hashes.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
