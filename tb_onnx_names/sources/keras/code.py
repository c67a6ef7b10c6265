"""Finds the class or function behind a name in a stored model.

Without trust, a module that the model names is imported only if it lies in a package that the user gave.
"""

import inspect
from typing import Any

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.sources.keras import generations, namesakes, submodules
from tb_onnx_names.sources.keras.builtin_code import builtin_class, builtin_function, only_computes
from tb_onnx_names.sources.keras.side_effects import has_side_effects, python_function
from tb_onnx_names.sources.keras.stand_in import activation_stand_in
from tb_onnx_names.sources.keras.submodules import Kind
from tb_onnx_names.sources.keras.user_modules import defined_in, import_by_name, import_module

BY_NAME_ALONE = "builtins"
"""What Keras writes for the module of a function that it stored by its name alone. That may be one of its own."""
NO_MODULE = (None, "__main__", BY_NAME_ALONE)
"""None of these can be imported. Code of the script that saved the model has one of the first two."""


class Code:
    """All the code that one stored model may use. Each search gives None where it finds nothing."""

    def __init__(self, generation: int, version: str, options: Options) -> None:
        """`version` is that of the Keras which saved the model."""
        self.keras: Any = generations.package(generation)
        self.trusted = options.trust_code
        modules = [import_module(module) for module in options.imports]
        self._imported = [(module.__name__, defined_in(module)) for module in modules]
        self._custom_objects = dict(options.custom_objects)
        self.given: dict[str, Any] = {}
        """What the user supplied, by name."""
        for _, defined in self._imported:
            self.given |= defined
        self.given |= self._custom_objects
        self._custom_names = set(map(plain_name, options.custom_objects))
        self._packages = [module for module in modules if hasattr(module, "__path__")]
        self._generation = generation
        self._saved_names_alone = namesakes.saves_names_alone(generation, version)

    def visible_to_keras(self) -> dict[str, Any]:
        """Keras 3 takes a string among a layer's arguments for the function of that name, if it is shown one."""
        if self._generation == 2:
            return {name: self._in_doubt(name) or thing for name, thing in self.given.items()}
        return {name: thing for name, thing in self.given.items() if inspect.isclass(thing)} | self._custom_objects

    def find_class(self, module: str | None, name: str, registered: str | None) -> Any:
        """A class of the user's goes before Keras's of that name, unless the file names a module of Keras."""
        builtin = builtin_class(self._generation, module or "", name)
        if builtin and module:
            return builtin
        return (
            self._in_named_submodule(module, "class", name)
            or self._supplied(module, registered or name, name)
            or builtin
            or self._with_trust(module, name)
            or self._in_any_submodule("class", name)
        )

    def find_function(self, module: str | None, name: str) -> Any:
        """A function of the user's goes before an activation of that name, unless the file names a library's module."""
        if module == BY_NAME_ALONE and (activation := self._builtin_activation(name)):
            return self._in_doubt(name) or self._supplied(module, name, name) or activation
        if module is None or module in NO_MODULE:
            return self._supplied(module, name, name) or self._in_any_submodule("function", name)
        return (
            builtin_function(self._generation, module, name)
            or self._in_named_submodule(module, "function", name)
            or self._supplied(module, name, name)
            or self._with_trust(module, name)
            or self._in_any_submodule("function", name)
        )

    def find_activation(self, name: str) -> Any:
        """For a string that one of Keras 3's layers takes. None also where Keras finds the right one by itself."""
        activation = self._builtin_activation(name)
        if activation is None:
            return self.find_function(None, name)
        if name not in self.given:
            return None
        if not self._saved_names_alone:
            return activation
        return self._custom_objects.get(name) or self._in_doubt(name) or activation

    def _builtin_activation(self, name: str) -> Any:
        activation = getattr(self.keras.activations, name, None)
        return activation if only_computes(activation) else None

    def _in_doubt(self, name: str) -> Any:
        """A stand-in, if this name alone may mean one of Keras's activations or another function that was imported.

        A module holds more than the model uses, so to import it says nothing of that. To list the function does.
        Keras 2 also takes a registered function for the name, and did so in training too.
        """
        activation = self._builtin_activation(name)
        if activation is None or name in self._custom_objects:
            return None
        if self._generation == 2 and self.keras.saving.get_registered_object(name):
            return None
        for home, defined in self._imported:
            if name in defined and namesakes.differs(defined[name], activation):
                return activation_stand_in(namesakes.refusal(self._generation, name, home))
        return None

    def _supplied(self, module: str | None, registered: str, name: str) -> Any:
        """What the user gave, or registered with Keras."""
        name = plain_name(name)
        return (
            self._custom_objects.get(registered)
            or (registered != name and self.keras.saving.get_registered_object(registered))
            or self._custom_objects.get(name)
            or self._in_imported(module, name)
            or self.keras.saving.get_registered_object(registered)
        )

    def _in_imported(self, module: str | None, name: str) -> Any:
        """Of namesakes in the modules that the user gave, the file has to name the home of one."""
        homes = {defined[name]: home for home, defined in self._imported if name in defined}
        if len(homes) < 2:
            return next(iter(homes), None)
        for thing, home in homes.items():
            if module in (home, thing.__module__):
                return thing
        raise _defined_twice(name, list(homes.values()))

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
            raise _defined_twice(name, homes)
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


def _defined_twice(name: str, homes: list[str]) -> ExportError:
    return ExportError(
        f"The model needs '{name}', and {listed(homes)} each define one. Name only the right module with --import."
    )


def plain_name(name: str) -> str:
    """`Block`, for what was registered with Keras as `shop>Block`."""
    return name.rpartition(">")[2]
