"""Functions and classes. What can be imported is saved by name, and what cells defined by value.

A class is put together again without its metaclass's constructor or any __init_subclass__. Those
have run once, and all that they made is in the class's dictionary.
"""

from __future__ import annotations

import _abc
import abc
import functools
import gc
import marshal
import pickle
import sys
import types
import typing
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from typing import Any, Callable, cast

FUNCTION_PARTS = "__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__ __dict__"
REMADE_WITH_CLASS = {"__dict__", "__weakref__", "__slots__", "__slotnames__", "_abc_impl"}
METHODS = (types.FunctionType, property, classmethod, staticmethod)
VARIANCES = "covariant", "contravariant", "infer_variance"
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8

UNNAMED_TYPES = {value: name for name, value in vars(types).items() if isinstance(value, type)}


class Call:
    """Is pickled as a call, which is made when the stream gets there."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def fills_in(function: Callable[..., None]) -> Callable[..., None]:
    """Marks a function that completes its first argument, which is damaged if it fails."""
    function.fills_in = True  # type: ignore[attr-defined]
    return function


def is_installed(module: str) -> bool:
    """As opposed to a cell, or a file of the user's, whose state nothing else would bring back."""
    found = sys.modules.get(module)
    if type(found) is not types.ModuleType or module == "__main__":
        return False
    path = vars(found).get("__file__") or sys.base_prefix
    return "-packages/" in path or path.startswith((sys.base_prefix, sys.prefix))


def module_global(module: str, name: str, kind: str) -> Any:
    value = getattr(import_module(module), name)
    if type(value).__name__ != kind:
        raise LookupError(f"it was {module}.{name}, which is something else now")
    return value


def _under_another_name(value: Any) -> Any:
    """For a library's function or class that is not where its own name says."""
    home = str(value.__module__)
    members = vars(sys.modules[home]).items() if is_installed(home) else ()
    names = [name for name, member in members if member is value]
    return (module_global, (home, names[0], type(value).__name__)) if names else None


def _is_importable(value: Any, module: Any, name: str) -> bool:
    try:
        found = None if module == "__main__" else sys.modules.get(module) or import_module(module)
    except Exception:
        return False
    if getattr(found, "__spec__", None) is None and "." not in module:
        return False  # a cell's, or a module that was made by hand
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value


@fills_in
def set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    for name, each in attributes.items():
        setattr(value, name, each)


# Functions


def make_code(magic: bytes, data: bytes) -> types.CodeType:
    if magic != MAGIC_NUMBER:
        raise ValueError("it was compiled by another version of Python")
    return marshal.loads(data)


def make_function(code: types.CodeType, scope: dict[str, Any], closure: Any) -> Any:
    if not isinstance(code, types.CodeType):
        raise ValueError(code._reason)
    return types.FunctionType(code, scope, None, None, closure)


def module_scope(name: str) -> dict[str, Any]:
    return vars(import_module(name))


def _reduce_function(_: Any, function: types.FunctionType) -> Any:
    if _is_importable(function, function.__module__, function.__qualname__):
        return NotImplemented
    if found := _under_another_name(function):
        return found
    scope: Any = function.__globals__
    home = scope.get("__name__")
    if home != "__main__" and getattr(sys.modules.get(home), "__dict__", None) is scope:
        scope = Call(module_scope, home)
    parts = {name: getattr(function, name) for name in FUNCTION_PARTS.split()}
    lazy = getattr(function, "__annotate__", None)  # since Python 3.14, and not to be evaluated
    parts.update({"__annotate__": lazy} if lazy else {"__annotations__": function.__annotations__})
    if type_parameters := getattr(function, "__type_params__", ()):
        parts["__type_params__"] = type_parameters
    arguments = function.__code__, scope, function.__closure__
    return make_function, arguments, parts, None, None, set_attributes


def _reduce_cell(_: Any, cell: Any) -> Any:
    try:
        return types.CellType, (), {"cell_contents": cell.cell_contents}, None, None, set_attributes
    except ValueError:
        return types.CellType, ()


def make_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(_: Any, cached: Any) -> Any:
    if _is_importable(cached, cached.__module__, cached.__qualname__):
        return None
    return make_cached, (cached.__wrapped__, cached.cache_parameters())


def _reduce_method(_: Any, method: types.MethodType) -> Any:
    """Pickle's way is to look the name up again, which finds nothing or another function."""
    found = getattr(type(method.__self__), getattr(method.__func__, "__name__", ""), None)
    if found is method.__func__ and not isinstance(found, types.FunctionType):
        return None
    return types.MethodType, (method.__func__, method.__self__)


# Classes


def _ignore_subclass(cls: type, **_: Any) -> None:
    pass


def make_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    hooks = {
        base: vars(base)["__init_subclass__"]
        for parent in bases
        for base in parent.__mro__
        if "__init_subclass__" in vars(base) and base is not object
    }
    changeable = [b for b in hooks if b.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE]
    try:
        for base in changeable:
            type.__setattr__(base, "__init_subclass__", classmethod(_ignore_subclass))
        made: Any = type.__new__(metaclass, name, bases, body)
    finally:
        for base in changeable:
            type.__setattr__(base, "__init_subclass__", hooks[base])
    if isinstance(made, abc.ABCMeta):
        _abc._abc_init(made)
    return made


@fills_in
def set_in_class(cls: type, name: str, value: Any) -> None:
    type.__setattr__(cls, name, value)


@fills_in
def already_done(value: Any, calls: Any) -> None:
    """The state was a list of Calls."""


def _reduce_class(_: Any, cls: type) -> Any:
    if _is_importable(cls, cls.__module__, cls.__qualname__):
        return NotImplemented
    if not cls.__flags__ & HEAP_TYPE or cls.__flags__ & IMMUTABLE_TYPE:
        return (getattr, (types, UNNAMED_TYPES[cls])) if cls in UNNAMED_TYPES else NotImplemented
    if found := _under_another_name(cls):
        return found
    members = dict(vars(cls))
    body = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    body.update(
        {name: members[name] for name in ("__slots__", "__orig_bases__") if name in members}
    )
    names = [
        name
        for name, value in members.items()
        if name not in REMADE_WITH_CLASS
        and not (type(value) is types.MemberDescriptorType and value.__objclass__ is cls)
    ]
    # Methods first, since another member may be an instance that needs them.
    names.sort(key=lambda name: not isinstance(members[name], METHODS))
    calls = [Call(set_in_class, cls, name, members[name]) for name in names]
    calls.append(Call(order_members, cls, list(members)))
    if isinstance(cls, abc.ABCMeta):
        calls += [Call(abc.ABCMeta.register, cls, each()) for each in _abc._get_dump(cls)[0]]
    arguments = type(cls), cls.__name__, cls.__bases__, body
    return make_class, arguments, calls, None, None, already_done


@fills_in
def order_members(cls: type, names: list[str]) -> None:
    """Puts vars(cls) in the order of its definition, which some programs list."""
    for name in names:
        if name in vars(cls) and not name.startswith("_"):
            value = vars(cls)[name]
            type.__delattr__(cls, name)
            type.__setattr__(cls, name, value)


def make_member(cls: Any, name: str, *plain: Any) -> Any:
    member = cls._member_type_.__new__(cls, *plain)
    vars(member)["_name_"] = name  # its hash, which may be needed before its state is set
    return member


@fills_in
def update_dictionary(value: Any, state: dict[str, Any]) -> None:
    vars(value).update(state)


def _reduce_member(_: Any, member: Any) -> Any:
    cls = type(member)
    if _is_importable(cls, cls.__module__, cls.__qualname__):
        return None
    plain = getattr(cls._member_type_, "__getnewargs__", lambda _: ())(member)
    return make_member, (cls, member._name_, *plain), vars(member), None, None, update_dictionary


def make_error(cls: Any, arguments: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = arguments
    return error


def _reduce_error(_: Any, error: BaseException) -> Any:
    """Pickle calls the class with `args`, which a constructor of its own may not take."""
    cls = type(error)
    if cls.__reduce__ is BaseException.__reduce__ and isinstance(cls.__init__, types.FunctionType):
        return make_error, (cls, error.args), vars(error), None, None, update_dictionary
    return None


# The rest


def reduce_named(value: Any, name: str) -> Any:
    """For an object that asks to be saved by name."""
    home = getattr(value, "__module__", None) or cast(Any, pickle).whichmodule(value, name)
    if _is_importable(value, home, name):
        return name
    kind: Any = type(value)
    state = None, {"__module__": home}  # which would otherwise be that of its maker, this package
    if kind is typing.TypeVar:
        traits: Any = {each: True for each in VARIANCES if getattr(value, f"__{each}__", False)}
        make = functools.partial(kind, bound=value.__bound__, **traits)
        return make, (name, *value.__constraints__), state
    if kind.__name__ in ("ParamSpec", "TypeVarTuple"):
        return kind, (name,), state
    if kind.__name__ == "TypeAliasType":
        return functools.partial(kind, type_params=value.__type_params__), (name, value.__value__)
    if kind.__name__ == "NewType":
        return kind, (name, value.__supertype__), vars(value)
    raise pickle.PicklingError(f"{name} cannot be imported")


def _reduce_module(_: Any, module: types.ModuleType) -> Any:
    if sys.modules.get(module.__name__) is module and getattr(module, "__spec__", None):
        return import_module, (module.__name__,)
    return types.ModuleType, (module.__name__,), vars(module), None, None, update_dictionary


def descriptor_of(cls: type, name: str) -> Any:
    return vars(cls).get(name)


def view_of(mapping: Any, method: str) -> Any:
    return getattr(mapping, method)()


def _reduce_view(_: Any, view: Any) -> Any:

    (mapping,) = gc.get_referents(view)
    if isinstance(view, types.MappingProxyType):
        return types.MappingProxyType, (mapping,)
    return view_of, (mapping, type(view).__name__.partition("_")[2])


def _reduce_property(_: Any, value: property) -> Any:
    arguments = value.fget, value.fset, value.fdel, value.__doc__
    return type(value), arguments, getattr(value, "__dict__", None) or None


REDUCERS: dict[str, Any] = {
    "builtins.type+": _reduce_class,
    "builtins.function": _reduce_function,
    "builtins.code": lambda _, code: (make_code, (MAGIC_NUMBER, marshal.dumps(code))),
    "builtins.cell": _reduce_cell,
    "builtins.method": _reduce_method,
    "builtins.property+": _reduce_property,
    "builtins.classmethod": lambda _, method: (classmethod, (method.__func__,)),
    "builtins.staticmethod": lambda _, method: (staticmethod, (method.__func__,)),
    "builtins.getset_descriptor": lambda _, it: (descriptor_of, (it.__objclass__, it.__name__)),
    "builtins.module+": _reduce_module,
    "builtins.BaseException+": _reduce_error,
    "builtins.mappingproxy": _reduce_view,
    "builtins.dict_keys+": _reduce_view,
    "builtins.dict_values+": _reduce_view,
    "builtins.dict_items+": _reduce_view,
    "functools._lru_cache_wrapper": _reduce_cached,
    "enum.Enum+": _reduce_member,
}
