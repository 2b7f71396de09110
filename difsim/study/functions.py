"""The ``[functions]`` section: the user's own methods, strategies, tests and generators."""

import ast
import hashlib
import inspect
import pkgutil
import runpy
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, NoReturn

import numpy as np
from pydantic import ConfigDict, PlainValidator, ValidationInfo

from difsim.design import Function
from difsim.errors import DifsimError, suggest
from difsim.study.section import Section

KINDS: dict[str, Any] = {
    "methods": "method",
    "strategies": "strategy",
    "tests": "test",
    "generators": "generator",
}


def _functions(entries: Any, info: ValidationInfo) -> tuple[Function, ...]:
    kind, context = KINDS[str(info.field_name)], info.context or {}
    functions: dict[str, Function] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        if isinstance(entry, dict):  # as a store records it: with no code, so opening runs none
            name, fingerprint = str(entry.get("name")), str(entry.get("fingerprint"))
            absent = Function(name, kind, fingerprint, _Absent(name))
            lent = [f for f in context.get("functions", ()) if f == absent]
            function = next((f for f in lent if not isinstance(f.call, _Absent)), absent)
        else:
            name, call = _load(entry, context.get("folder", Path()))
            function = Function(name, kind, _fingerprint(call), call)
        if functions.setdefault(name.casefold(), function) != function:
            raise ValueError(f"two functions are named {name!r}")
    return tuple(functions.values())


FunctionList = Annotated[Any, PlainValidator(_functions)]


class Functions(Section):
    """Each entry is a function, or "file.py:name" or "package.module:name"."""

    model_config = ConfigDict(title="under [functions]")

    methods: FunctionList = ()
    strategies: FunctionList = ()
    tests: FunctionList = ()
    generators: FunctionList = ()

    def all(self) -> tuple[Function, ...]:
        return (*self.methods, *self.strategies, *self.tests, *self.generators)


def written(functions: Iterable[Function]) -> dict[str, list[dict[str, str]]]:
    """The section as a store records it."""
    section: dict[str, list[dict[str, str]]] = {}
    for function in functions:
        key = next(key for key, kind in KINDS.items() if kind == function.kind)
        entry = {"name": function.name, "fingerprint": function.fingerprint}
        section.setdefault(key, []).append(entry)
    return section


def require_code(functions: Iterable[Function]) -> None:
    """Raise a DifsimError if any of the functions came from a store, without its code."""
    for function in functions:
        if isinstance(function.call, _Absent):
            function.call()


@dataclass(frozen=True)
class _Absent:
    name: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise DifsimError(
            f"A store holds no code. Give the study that has {self.name!r} as it was when it ran."
        )


def _load(entry: Any, folder: Path) -> tuple[str, Callable[..., Any]]:
    if inspect.isfunction(entry) and entry.__name__.isidentifier():
        return entry.__name__, entry
    home, _, name = entry.rpartition(":") if isinstance(entry, str) else ("", "", "")
    if not home or not name.isidentifier():
        raise ValueError(f'{entry!r:.60} is neither a named function nor like "ideas.py:steady"')
    try:
        names = _run(folder / home) if home.endswith(".py") else vars(pkgutil.resolve_name(home))
    except Exception as error:
        raise ValueError(f"cannot load {home}: {type(error).__name__}: {error}") from None
    functions = {key: value for key, value in names.items() if inspect.isfunction(value)}
    if name not in functions:
        raise ValueError(f"{home} has no function {name!r}. {suggest(name, functions)}")
    return name, functions[name]


def _run(path: Path) -> dict[str, Any]:
    """Run a file as a script would. It and the files beside it travel to the workers by value."""
    folder, known = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        return runpy.run_path(str(path), run_name="difsim_functions")
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - known:
            # cloudpickle sends whatever it cannot import by value.
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == folder:
                del sys.modules[name]


def _fingerprint(function: Callable[..., Any]) -> str:
    """A hash of the code, and of the values and neighbouring functions that it uses."""
    text = "\n".join(_describe(function, function.__module__, set()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _describe(value: Any, module: str, seen: set[int]) -> Iterator[str]:
    if isinstance(value, bool | int | float | str | range | np.generic | None):
        yield str(value)
    elif isinstance(value, set | frozenset):
        yield str(sorted(map(str, value)))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        yield str(np.asarray(value).tolist())
    elif id(value) in seen:
        return
    elif isinstance(value, list | tuple | dict):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _describe(part, module, seen | {id(value)})
    elif isinstance(value, partial):
        yield from _describe([value.func, value.args, value.keywords], module, seen)
    elif isinstance(value, SimpleNamespace) or is_dataclass(type(value)):
        yield from _describe(getattr(value, "__dict__", None), module, seen | {id(value)})
    elif inspect.isfunction(value) and value.__module__ == module:
        try:
            yield ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(value))))  # no comments
        except (OSError, SyntaxError):  # typed at a prompt, or a lambda within a longer line
            yield value.__code__.co_code.hex()
            yield from _describe(value.__code__.co_consts, module, seen)
        used = {name: value.__globals__.get(name) for name in _names(value.__code__)}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        known = [used[name] for name in sorted(used) if used[name] is not None]
        parts = [known, closure, value.__defaults__, value.__kwdefaults__]
        yield from _describe(parts, module, seen | {id(value)})


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)
