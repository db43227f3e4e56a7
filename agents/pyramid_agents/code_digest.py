"""A digest of the user's code that a function or class can reach.

It hashes syntax trees, so comments, docstrings, annotations, formatting and the Python version play
no part. Libraries and this project count by name only.
"""

import ast
import dis
import hashlib
import inspect
import linecache
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, is_dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pyramid_env.support.errors import PyramidError

_OUR_PACKAGES = ("pyramid_env", "pyramid_agents", "pyramid_training", "pyramid_cli")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_SCALARS = (type(None), int, float, complex, str, bytes, range, np.generic, PurePath)
_PURE_CALLS = {"dict", "list", "tuple", "set", "frozenset", "range", "int", "float", "min", "max"}
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear", "remove"}
_IGNORED_FIELDS = {"annotation", "returns", "type_params", "kind", "ctx"}
_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

type _Namespace = Mapping[str, Any]


def hash_reachable_code(target: Any, imported_only: bool) -> str:
    """See `compute_code_digest`. The first pass finds the variables that the code modifies."""
    first_pass = _Walker(set(), imported_only)
    first_pass.describe_value(target)
    walker = _Walker(first_pass.modified_names, imported_only)
    description = walker.describe_value(target)
    return _hash_repr([None if imported_only else description, sorted(walker.definitions)])


def _hash_repr(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def is_user_module(namespace: _Namespace) -> bool:
    """Whether the module with these globals is the user's: not a library's and not ours."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if name.partition(".")[0] in _OUR_PACKAGES:
        return False
    if isinstance(file, str):
        return _is_user_path(file)
    if "__path__" in namespace:  # a namespace package
        return any(map(_is_user_path, namespace["__path__"]))
    return name == "__main__" or name not in sys.modules  # a notebook, or code from `exec`


@lru_cache(maxsize=2**14)
def _is_user_path(file: str) -> bool:
    path = Path(file).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not path.is_relative_to(_STANDARD_LIBRARY)


class _Walker:
    """Collects a description of each definition reached. Their order doesn't matter."""

    def __init__(self, state_names: set[str], imported_only: bool) -> None:
        self.definitions: set[str] = set()
        self.modified_names: set[str] = set()
        self._state_names = state_names
        self._skipped_module = "__main__" if imported_only else ""
        self._visited: dict[Any, Any] = {}  # it holds the objects, so that no id is reused
        self._ancestors: set[int] = set()

    def describe_value(self, value: Any) -> str:
        if isinstance(value, Enum):
            return f"{self.describe_value(type(value))}.{value.name}"
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, FunctionType | type):
            if self._visit_once(id(value), value):
                self._add_class(value) if isinstance(value, type) else self._add_function(value)
            return value.__name__
        if isinstance(value, ModuleType):
            return "module" if is_user_module(vars(value)) else value.__name__
        if id(value) in self._ancestors:
            return "cycle"
        self._ancestors.add(id(value))
        description = _hash_repr([self.describe_value(type(value)), self._describe_contents(value)])
        self._ancestors.remove(id(value))
        return description

    def _describe_contents(self, value: Any) -> object:
        parts: Any
        match value:
            case np.ndarray() if not value.dtype.hasobject:
                return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case set() | frozenset():
                return sorted(map(self.describe_value, value))
            case list() | tuple():
                parts = value
            case dict():
                parts = value.items()
            case partial():
                parts = value.func, value.args, value.keywords
            case MethodType():
                parts = value.__func__, value.__self__
            case property():
                parts = value.fget, value.fset
            case cached_property():
                parts = [value.func]
            case staticmethod() | classmethod():
                parts = [value.__func__]
            case Field():
                parts = [p for p in (value.default, value.default_factory) if p is not MISSING]
            case _ if _is_user_class(type(value)) or _is_record(value):
                slots = [name for name in dir(type(value)) if _is_slot(value, name)]
                attributes = {name: getattr(value, name) for name in slots}
                return self._describe_variables(attributes | getattr(value, "__dict__", {}))
            case _:  # a library's object: a decorator's result, a compiled function, a tensor
                parts = [inspect.getattr_static(value, "__wrapped__", None)]
                parts += [getattr(value, "__name__", None)] if inspect.isroutine(value) else []
        return list(map(self.describe_value, parts))

    def _describe_variables(self, variables: _Namespace) -> list[tuple[str, str]]:
        names = sorted(variables.keys() - self._state_names)
        return [(name, self.describe_value(variables[name])) for name in names]

    def _visit_once(self, key: Any, value: Any) -> bool:
        is_new = key not in self._visited
        self._visited[key] = value
        return is_new

    def _add_definition(self, module_name: str | None, *parts: object) -> None:
        if module_name != self._skipped_module:
            self.definitions.add(repr(parts))

    def _add_class(self, cls: type) -> None:
        if not _is_user_class(cls):
            return
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith(("__", "_abc_"))
            or name == "__dataclass_fields__"
            or (isinstance(member, FunctionType) and not _is_generated(member, cls))
        }
        if issubclass(cls, Enum):
            members = {name: member for name, member in members.items() if name[0] != "_"}
            members |= {name: member.value for name, member in cls.__members__.items()}
        if issubclass(cls, tuple):  # what namedtuple generates varies with the Python version
            generated = ("_make", "_replace", "_asdict")
            members = {name: members[name] for name in members if name not in generated}
        bases = self.describe_value(cls.__bases__)
        self._add_definition(cls.__module__, cls.__name__, bases, self._describe_variables(members))

    def _add_function(self, function: FunctionType) -> None:
        self.describe_value(vars(function).get("__wrapped__"))
        if not is_user_module(namespace := function.__globals__):
            return
        code, module_name = function.__code__, namespace.get("__name__")
        nodes = [] if module_name == self._skipped_module else _find_function_nodes(function)
        all_code = list(_iterate_code(code))
        attribute_names = {name for each in all_code for name in each.co_names}
        for node in nodes:
            self.modified_names |= _find_modified_names(node, code.co_name != "__init__")
            for module in _import_user_modules(node, namespace):
                self._add_attributes(module, attribute_names)
        for each in all_code:
            for instruction in dis.get_instructions(each):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    self._add_global(namespace, instruction.argval, attribute_names)
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                closure[name] = cell.cell_contents
                self._add_attributes(closure[name], attribute_names)
        values = self.describe_value([function.__defaults__, function.__kwdefaults__])
        body = sorted(map(_dump_tree, nodes)) or _list_instructions(code)
        self._add_definition(module_name, body, values, self._describe_variables(closure))

    def _add_attributes(self, module: Any, attribute_names: set[str]) -> None:
        if isinstance(module, ModuleType) and is_user_module(vars(module)):
            for name in attribute_names:
                self._add_global(vars(module), name, attribute_names)

    def _add_global(self, namespace: _Namespace, name: str, attribute_names: set[str]) -> None:
        if name not in namespace or name.startswith("__"):
            return
        value = namespace[name]
        scope = frozenset(attribute_names) if isinstance(value, ModuleType) else None
        if not self._visit_once((id(namespace), name, scope), namespace):
            return
        self._add_attributes(value, attribute_names)
        module_name = namespace.get("__name__")
        is_skipped = module_name == self._skipped_module
        if not is_skipped and (name in self._state_names or _is_computed(namespace, name)):
            for statement in _find_assignments(namespace, name):
                self._add_definition(module_name, _dump_tree(statement))
                attributes = {n.attr for n in ast.walk(statement) if isinstance(n, ast.Attribute)}
                for other_name in _find_names(statement):
                    self._add_global(namespace, other_name, attributes | attribute_names)
        else:
            self._add_definition(module_name, name, self.describe_value(value))


def _is_user_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return is_user_module(vars(module) if module else {"__name__": cls.__module__})


def _is_record(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, SimpleNamespace)


def _is_slot(value: Any, name: str) -> bool:
    return inspect.ismemberdescriptor(getattr(type(value), name, None)) and hasattr(value, name)


def _is_generated(method: FunctionType, cls: type) -> bool:
    """Whether a dunder method comes from a library or the compiler, not from the class's body."""
    method = inspect.unwrap(method)
    is_from_dataclass = is_dataclass(cls) and method.__code__.co_filename == "<string>"
    is_annotation = method.__code__.co_name == "__annotate__"
    return is_from_dataclass or is_annotation or not is_user_module(method.__globals__)


# Source code


def _read_source(filename: str) -> str:
    if os.path.isfile(filename):
        linecache.cache.pop(filename, None)  # its own check misses an edit within a clock tick
    return "".join(linecache.getlines(filename))


@lru_cache(maxsize=64)
def _parse_source(source: str) -> tuple[ast.Module, list[CodeType]]:
    """The syntax tree and every code object of `source`; both are empty if it is invalid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            code = compile(source, "", "exec", flags, dont_inherit=True)
            return ast.parse(source), list(_iterate_code(code))
    except SyntaxError:
        return ast.Module([], []), []


def _find_function_nodes(function: FunctionType) -> list[ast.AST]:
    """The definition of `function`: none if it has no source, several for lambdas on one line."""
    code, line_numbers = function.__code__, {function.__code__.co_firstlineno}
    source = _read_source(code.co_filename)
    tree, compiled = _parse_source(source)
    # Another loader, such as pytest's, may compile the same source to other bytecode.
    if source and type(function.__globals__.get("__loader__")) is SourceFileLoader:
        instructions = _list_instructions(code)
        namesakes = [each for each in compiled if each.co_qualname == code.co_qualname]
        matches = {c.co_firstlineno for c in namesakes if _list_instructions(c) == instructions}
        if not matches:
            raise PyramidError(
                f"{code.co_qualname} in {code.co_filename} was edited after it was imported: "
                "reload the module, or restart Python"
            )
        line_numbers = line_numbers & matches or matches
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, _FUNCTION_NODES) and getattr(node, "name", "<lambda>") == code.co_name
        if [*getattr(node, "decorator_list", ()), node][0].lineno in line_numbers
    ]


def _find_assignments(namespace: _Namespace, name: str) -> list[ast.stmt]:
    """The top-level statements in the module's file that assign or modify `name`."""
    tree = _parse_source(_read_source(namespace.get("__file__") or ""))[0]
    return [
        statement
        for statement in tree.body
        if not isinstance(statement, (*_FUNCTION_NODES, ast.ClassDef))
        if not (isinstance(statement, ast.If) and "__name__" in _find_names(statement.test))
        if name in _find_modified_names(statement) | _find_names(statement, ast.Store)
    ]


def _is_computed(namespace: _Namespace, name: str, ancestors: tuple[str, ...] = ()) -> bool:
    """Whether a global's value comes from a call, so that it may differ between processes."""
    if name in ancestors or isinstance(namespace.get(name), FunctionType | type | ModuleType):
        return False
    for statement in _find_assignments(namespace, name):
        callees = [ast.unparse(n.func) for n in ast.walk(statement) if isinstance(n, ast.Call)]
        if any(c not in _PURE_CALLS and not _is_record(namespace.get(c)) for c in callees):
            return True
        if any(_is_computed(namespace, n, (*ancestors, name)) for n in _find_names(statement)):
            return True
    return False


def _find_names(tree: ast.AST, context: type = ast.Load) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _find_modified_names(tree: ast.AST, with_attributes: bool = True) -> set[str]:
    """The variables and attributes that `tree` rebinds from an inner scope or changes in place."""
    names: set[str] = set()
    for node in ast.walk(tree):
        target: ast.AST | None = None
        match node:
            case ast.Global() | ast.Nonlocal():
                names.update(node.names)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                target = node
            case ast.Call(func=ast.Attribute() as method) if method.attr in _MUTATORS:
                target = method.value
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Attribute) and with_attributes:
            names.add(target.attr)
    return names


def _import_user_modules(tree: ast.AST, namespace: _Namespace) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body. Libraries are not imported."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (node.module or "")
            names = [parent, *(f"{parent}{'.' * bool(node.module)}{a.name}" for a in node.names)]
        for name in names:
            with suppress(Exception):  # the function will report it, if it gets that far
                name = resolve_name(name, namespace.get("__package__"))
                spec: Any = find_spec(name.partition(".")[0])
                path = spec.origin if spec.has_location else spec.submodule_search_locations[0]
                if is_user_module({"__name__": name, "__file__": path}):
                    yield import_module(name)


def _dump_tree(node: Any) -> str:
    """As `ast.dump`, without docstrings, annotations or the empty fields of newer versions."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
            return ""
        case ast.AnnAssign(value=ast.expr() as value):
            return _dump_tree(ast.Assign([node.target], value))
        case ast.Constant():
            return repr(node.value)
        case ast.AST():
            fields = [(k, v) for k, v in ast.iter_fields(node) if v and k not in _IGNORED_FIELDS]
            return f"{type(node).__name__}({' '.join(f'{k}={_dump_tree(v)}' for k, v in fields)})"
        case list():
            return f"[{' '.join(filter(None, map(_dump_tree, node)))}]"
    return repr(node)


# Bytecode


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from _iterate_code(constant)


def _list_instructions(code: CodeType) -> list[Any]:
    """The operations of `code`, without what depends on line numbers or on a docstring."""
    operations: list[Any] = []
    for instruction in dis.get_instructions(code):
        argument = None if instruction.opcode in dis.hasjump else instruction.argval
        if isinstance(argument, CodeType):
            argument = _list_instructions(argument)
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        if argument in ("__firstlineno__", "__doc__") and instruction.opname == "STORE_NAME":
            operations.pop()
        elif instruction.opname not in ("NOP", "EXTENDED_ARG"):
            operations.append((instruction.opname, repr(argument)))
    return operations
