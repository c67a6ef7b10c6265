"""Finds the class or function behind a name in a stored model.

Without trust, a module that the model names is imported only if it lies in a package that the user gave.
"""

from typing import Any

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.sources.keras import generations, submodules
from tb_onnx_names.sources.keras.builtin_code import builtin_class, builtin_function, only_computes
from tb_onnx_names.sources.keras.side_effects import has_side_effects, python_function
from tb_onnx_names.sources.keras.submodules import Kind
from tb_onnx_names.sources.keras.user_modules import defined_in, import_by_name, import_module

NO_MODULE = (None, "builtins")
"""What Keras writes for the module of a function that it stored by its name alone."""


class Code:
    """All the code that one stored model may use. Each search gives None where it finds nothing."""

    def __init__(self, generation: int, options: Options) -> None:
        self.keras: Any = generations.package(generation)
        self.trusted = options.trust_code
        modules = [import_module(module) for module in options.imports]
        self.given: dict[str, Any] = {}
        """What the user supplied, by name."""
        for module in modules:
            self.given |= defined_in(module)
        self.given |= options.custom_objects
        self._custom_names = set(map(plain_name, options.custom_objects))
        self._packages = [module for module in modules if hasattr(module, "__path__")]
        self._generation = generation

    def find_class(self, module: str | None, name: str, registered: str | None) -> Any:
        """A class of the user's goes before Keras's of that name, unless the file names a module of Keras."""
        builtin = builtin_class(self._generation, module or "", name)
        if builtin and module:
            return builtin
        return (
            self._in_named_submodule(module, "class", name)
            or self._supplied(registered or name, name)
            or builtin
            or self._with_trust(module, name)
            or self._in_any_submodule("class", name)
        )

    def find_function(self, module: str | None, name: str) -> Any:
        """A function of the user's goes before an activation of that name, unless the file names a library's module."""
        if module is None or module in NO_MODULE:
            activation = getattr(self.keras.activations, name, None)
            return (
                self._supplied(name, name)
                or (activation if only_computes(activation) else None)
                or self._in_any_submodule("function", name)
            )
        return (
            builtin_function(self._generation, module, name)
            or self._in_named_submodule(module, "function", name)
            or self._supplied(name, name)
            or self._with_trust(module, name)
            or self._in_any_submodule("function", name)
        )

    def _supplied(self, registered: str, name: str) -> Any:
        """What the user gave, or registered with Keras."""
        found = self.given.get(registered) or self.keras.saving.get_registered_object(registered)
        return found or self.given.get(plain_name(name))

    def _with_trust(self, module: str | None, name: str) -> Any:
        """Imports whichever module the file names."""
        if not self.trusted or module is None or module in NO_MODULE:
            return None
        try:
            return getattr(import_by_name(module), plain_name(name), None)
        except ImportError:
            return None

    def _in_named_submodule(self, module: str | None, kind: Kind, name: str) -> Any:
        """Where the file names a submodule of a package that the user gave. `custom_objects` goes before that."""
        name = plain_name(name)
        if not module or name in self._custom_names:
            return None
        if not any(submodules.defines(package, module, kind, name) for package in self._packages):
            return None
        return self._from_submodule(module, kind, name)

    def _in_any_submodule(self, kind: Kind, name: str) -> Any:
        """For a file that names no module, or one that has moved."""
        name = plain_name(name)
        homes = [home for package in self._packages for home in submodules.defining(package, kind, name)]
        if len(set(homes)) > 1:
            raise ExportError(
                f"The model needs '{name}', and {listed(homes)} each define one. Name the right module with --import."
            )
        return self._from_submodule(homes[0], kind, name) if homes else None

    def _from_submodule(self, module: str, kind: Kind, name: str) -> Any:
        """A class that Keras can make from a configuration, or a function that only computes.

        The user named the package and not this module, which may hold tools too. A `Lambda` layer would call one with
        any arguments that the file holds.
        """
        found = defined_in(import_module(module)).get(name)
        if kind == "class":
            return found if hasattr(found, "from_config") else None
        function = python_function(found)
        if self.trusted or found is self.given.get(name) or (function and not has_side_effects(function)):
            return found
        return None


def plain_name(name: str) -> str:
    """`Block`, for what was registered with Keras as `shop>Block`."""
    return name.rpartition(">")[2]
