"""Finds the class or function behind a name in a stored model. Without trust, nothing that it names is imported."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.sources.keras import generations, submodules
from tb_onnx_names.sources.keras.patches.table import private

_MATHEMATICS = re.compile(
    r"(tf_)?keras\.src\.(activations|ops|losses)\b|tensorflow\.python\.ops\.(signal\.|ragged\.|"
    r"linalg\.|(gen_)?(math|array|nn|image|linalg|clip|sort|special_math|string|bitwise|manip|embedding|bincount|random"
    r"|stateless_random|spectral|sparse|check)(_ops|_impl|_ops_impl|_ops_stack|_impl_distribute)$|weak_tensor_ops$|tensor_\w+_overrides?$)|"
    r"tensorflow\.python\.framework\.tensor_conversion$"
)
"""The modules whose functions only compute."""
_PARTS = re.compile(
    r"(tf_)?keras\.src\.(layers|ops|models|engine|applications|legacy\.layers|initializers|regularizers|constraints|losses"
    r"|dtype_policies|quantizers|mixed_precision\.policy|utils\.feature_space)\b"
)
"""The modules whose classes make up a model. The wrappers of other files and frameworks lie elsewhere."""
_HOMES = (
    *("layers", "initializers", "regularizers", "constraints", "losses", "mixed_precision", "models"),
    *("src.models.functional", "src.engine.functional", "src.layers.core.tf_op_layer", "src.engine.base_layer"),
    *("src.applications.convnext", "src.applications.inception_resnet_v2", "src.legacy.layers", "src.layers"),
)
_FILES: dict[str, tuple[int, ModuleType]] = {}


class Code:
    def __init__(self, generation: int, options: Options) -> None:
        self.keras: Any = generations.package(generation)
        self.trusted = options.trust_code
        modules = [import_module(module) for module in options.imports]
        self.given = {name: thing for module in modules for name, thing in _defined_in(module)}
        self.given |= options.custom_objects
        self._custom_objects = options.custom_objects
        self._packages = [module for module in modules if hasattr(module, "__path__")]
        self._generation = generation

    def find_class(self, module: str | None, name: str, registered: str | None) -> Any:
        """None if it is neither Keras's own nor the user's."""
        builtin = _builtin_class(self._generation, module or "", name)
        if builtin and module:
            return builtin
        found = self._in_its_module(module, name) or self._users(registered or name, name) or builtin
        return found or self._imported(module, name) or self._in_any_submodule("class", name)

    def find_function(self, module: str | None, name: str) -> Any:
        """A namesake of the user's counts only where the file does not say that the function is a library's."""
        if module in (None, "builtins"):
            builtin = getattr(self.keras.activations, name, None)
            found = self._users(name, name) or (builtin if only_computes(builtin) else None)
            return found or self._in_any_submodule("def", name)
        builtin = _builtin(self._generation, module, name)
        if only_computes(builtin):
            return builtin
        found = self._in_its_module(module, name) or self._users(name, name)
        return found or self._imported(module, name) or self._in_any_submodule("def", name)

    def _in_its_module(self, module: str | None, name: str) -> Any:
        """Where the file names a submodule of a package that the user gave. `custom_objects` goes before that."""
        name = name.rpartition(">")[2]
        if not module or any(key.rpartition(">")[2] == name for key in self._custom_objects):
            return None
        if not any(submodules.defines(package, module, name) for package in self._packages):
            return None
        return _from_submodule(module, name)

    def _in_any_submodule(self, keyword: str, name: str) -> Any:
        """For a file that names no module, or one that has moved. `keyword` is `class` or `def`."""
        name = name.rpartition(">")[2]
        homes = [home for package in self._packages for home in submodules.defining(package, keyword, name)]
        if len(set(homes)) > 1:
            raise ExportError(
                f"The model needs '{name}', and {listed(homes)} each define one. Name the right module with --import."
            )
        return _from_submodule(homes[0], name) if homes else None

    def _users(self, registered: str, name: str) -> Any:
        given = self.given.get(registered) or self.keras.saving.get_registered_object(registered)
        return given or self.given.get(name.rpartition(">")[2])

    def _imported(self, module: str | None, name: str) -> Any:
        if not self.trusted or module in (None, "builtins"):
            return None
        try:
            with _working_folder_on_path():
                return getattr(importlib.import_module(module), name.rpartition(">")[2], None)
        except ImportError:
            return None


def only_computes(function: Any) -> bool:
    if not inspect.isfunction(function) or function.__name__ in ("get", "serialize", "deserialize", "immutable_const"):
        return False
    # Of Keras 2's backend, the functions that take tensors can be dispatched.
    is_backend = function.__module__ == "tf_keras.src.backend" and hasattr(function, "_tf_fallback_dispatchers")
    return is_backend or bool(_MATHEMATICS.match(function.__module__ or ""))


def operation_module(name: str) -> str | None:
    """The module of `keras.ops` that has a class of this name."""
    modules = (f"keras.src.ops.{each}" for each in ("numpy", "nn", "math", "core", "image", "linalg"))
    return next((module for module in modules if inspect.isclass(_builtin(3, module, name))), None)


def tensorflow_symbol(name: str) -> Any:
    """What Keras 2 means by `math.add`."""
    return private("tensorflow.python.util.tf_export.get_symbol_from_name")(name)


def _builtin(generation: int, module: str, name: str) -> Any:
    """Only modules that are imported already are looked at."""
    if module.partition(".")[0] in generations.PACKAGES.values():
        module = re.sub(r"^\w+", generations.PACKAGES[generation], module)
    public = private("keras.src.api_export.get_symbol_from_name")(f"{module}.{name}") if generation == 3 else None
    return public or getattr(sys.modules.get(module), "__dict__", {}).get(name)


@cache
def _builtin_class(generation: int, module: str, name: str) -> Any:
    if module and module.partition(".")[0] not in generations.PACKAGES.values():
        return None
    package = generations.PACKAGES[generation]
    # Older files name no module, or one that has moved since.
    places = [module, *(f"{package}.{each}" for each in _HOMES)]
    found = (_builtin(generation, place, name) for place in places if place)
    return next((each for each in found if inspect.isclass(each) and _PARTS.match(each.__module__)), None)


def import_module(name: str) -> ModuleType:
    """One of the user's, by its name or by the path of its file."""
    try:
        if name.endswith(".py"):
            return _from_file(Path(name).expanduser().resolve())
        with _working_folder_on_path():
            return importlib.import_module(name)
    except Exception as error:
        raise ExportError(
            f"The module '{name}' cannot be imported: {type(error).__name__}: {error}. Give --import the name of a "
            "module that Python can find, or the path of a .py file."
        ) from error


def _from_file(path: Path) -> ModuleType:
    """Runs the file again only when it has changed."""
    version = path.stat().st_mtime_ns
    if _FILES.get(str(path), (None,))[0] != version:
        spec: Any = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)
        with _on_path(str(path.parent)):
            spec.loader.exec_module(module)
        _FILES[str(path)] = version, module
    return _FILES[str(path)][1]


def _defined_in(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """What the module imported counts only if it is a layer: a stored model must not get at its `os.system`."""
    layers = tuple(package.layers.Layer for package in generations.imported())
    package = module.__name__.partition(".")[0]
    for name, thing in vars(module).items():
        is_own = (getattr(thing, "__module__", None) or "").partition(".")[0] == package
        is_layer = inspect.isclass(thing) and issubclass(thing, layers) and not generations.is_builtin(thing)
        if callable(thing) and (is_own or is_layer):
            yield name, thing


def _from_submodule(module: str, name: str) -> Any:
    """A function, or a class that Keras can make from a configuration."""
    thing = dict(_defined_in(import_module(module))).get(name)
    return None if inspect.isclass(thing) and not hasattr(thing, "from_config") else thing


def _working_folder_on_path() -> Any:
    """As for `python -m`. An installed command starts without it."""
    return _on_path(os.getcwd())


@contextmanager
def _on_path(folder: str) -> Iterator[None]:
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
