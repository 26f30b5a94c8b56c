"""The global names of the instructor's code, and whose each one is while a test runs.

The solution shows which, and that goes into the test's plan:

    OWN       the referee's alone: a helper, a builtin, or what a hidden test set
    GIVEN     the instructor's data, of which the student's copy is used but not trusted
    ANSWER    the student's
    "MODULE:NAME"  the student imports it, and the referee then imports its own
"""

from __future__ import annotations

import ast
import builtins
import inspect
import random
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from .handles import Remote, is_handle
from .identity import NOTEBOOK, identify, is_library, load
from .objects import snapshot
from .source import COMPILE, INTERCEPT, UNFIT_MODULES, UNFIT_NAMES, Unfit, check_fit, redirect
from .student import PATCHABLE, is_written_class

OWN, GIVEN, ANSWER = "own", "given", "answer"
MISSING: Any = object()
BUILTINS = vars(builtins)


class Scope(dict):  # type: ignore[type-arg]
    """Holds what the running code has bound, and what it has borrowed by looking it up."""

    def __init__(self, names: Names) -> None:
        super().__init__()
        self.names = names
        self.borrowed: dict[str, Any] = {}
        self.deleted: set[str] = set()

    def renew(self) -> None:
        self.clear()
        self.deleted.clear()
        self.borrowed = {"__name__": NOTEBOOK, "__builtins__": builtins}
        self.borrowed.update({INTERCEPT: self.names.intercept, COMPILE: self.names.compile})
        self.update(self.borrowed)

    def bindings(self) -> dict[str, Any]:
        """By comparison, since a function's `global` statement goes round __setitem__."""
        return {n: v for n, v in self.items() if self.borrowed.get(n, MISSING) is not v}

    def give_back(self, names: Iterable[str]) -> None:
        for name in names:
            if self.borrowed.pop(name, MISSING) is dict.get(self, name, self):
                super().__delitem__(name)

    def __missing__(self, name: str) -> Any:
        value = MISSING if name in self.deleted else self.names.look_up(name)
        if value is MISSING:
            raise KeyError(name)
        if name not in PATCHABLE:
            super().__setitem__(name, self.borrowed.setdefault(name, value))
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self.borrowed.pop(name, None)
        self.deleted.discard(name)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self[name]  # for the NameError
        self.pop(name, None)
        self.deleted.add(name)
        self.names.delete(name)

    def __contains__(self, name: Any) -> bool:
        return self.get(name, MISSING) is not BUILTINS.get(name, MISSING)

    def get(self, name: Any, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def keys(self) -> Any:
        return dict.fromkeys([*self.bindings(), *self.names.list_names()]).keys() - self.deleted

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())


class Names(Remote):
    def __init__(self) -> None:
        super().__init__()
        self.own: dict[str, Any] = {}
        self.secret: set[str] = set()  # those of `own` that a hidden test set
        self.identities: dict[str, tuple[Any, str]] = {}  # a cache, with what each is of
        self.scope = Scope(self)
        self.testing = False

    # Outside a test, the instructor's cells have only each other.

    def commit(self, secret: Iterable[str] = ()) -> None:
        """Keeps what the code has bound."""
        bound = self.scope.bindings()
        self.own.update(bound)
        for name in self.scope.deleted:
            self.own.pop(name, None)
        self.secret = self.secret.difference(bound).union(secret)
        self.testing = False
        self.scope.renew()

    # A test

    def begin(self, plan: dict[str, Any], answers: str | None, *, careful: bool) -> None:
        """With the solution's `answers`, the plan is filled in. A `careful` run takes nothing from
        the student that the solution left alone."""
        shielded = careful and not plan["changes"]
        self.reset(plan["origins"], learning=answers is not None, shielded=shielded)
        self.roles: dict[str, str] = plan["names"]
        self.answers = answers or ""
        self.careful = careful
        self.testing = self.public = True
        self.told: dict[str, Any] = {}  # the bindings that the student has
        self.fetched: dict[str, Any] = {}
        self.used: set[str] = set()
        self.altered: set[str] = set()  # GIVEN names whose copy differs
        self.seeded: set[str] = set()
        self.reachable: frozenset[str] = frozenset()  # the names that the student's functions use
        self.unpatched = {name: BUILTINS[name] for name in PATCHABLE}
        self.scope.renew()

        code = {n: i for n in self.own.keys() - self.secret if (i := self._identity(n))}
        replaced, reachable = self.request((), "begin", tuple(code.items()))
        self.replaced: dict[str, Any] = dict(replaced)
        self.reachable = frozenset(reachable)
        alike = (self.own[name] for name in code.keys() - self.replaced.keys())
        self.classes = {cls.__name__: cls for cls in alike if is_written_class(cls)}

    def _identity(self, name: str) -> str:
        value = self.own.get(name, BUILTINS.get(name))
        if self.identities.get(name, (MISSING,))[0] is not value:
            self.identities[name] = value, "" if is_handle(value) else identify(value, name)
        return self.identities[name][1]

    def peek(self, name: str) -> Any:
        known = dict.get(self.scope, name, self.own.get(name, BUILTINS.get(name)))
        return None if self.roles.get(name) == ANSWER else known

    def look_up(self, name: str) -> Any:
        ours = self.own.get(name, BUILTINS.get(name, MISSING))
        if not self.testing:
            absent = name == "get_ipython" or ours is sys.modules.get("matplotlib.pyplot", MISSING)
            if absent:
                raise NameError(name)  # magics and plots are the student's kernel's business
            return ours
        if self.learning and name not in self.roles:
            self.roles[name] = self._learn(name, ours)
        role = self.roles.get(name, ANSWER if ours is MISSING else OWN)
        self.used.add(name)
        if role == OWN or (role == GIVEN and self.careful):
            return ours
        if is_library(role):
            return self._import(name, role)
        theirs = self._fetch(name)
        if role == GIVEN and snapshot(theirs, self.classes) != snapshot(ours, self.classes):
            self.altered.add(name)
        return theirs

    def _fetch(self, name: str) -> Any:
        found = self.request((name,), "get", name)
        self.fetched[name] = found[0] if found else MISSING
        return self.fetched[name]

    def _import(self, name: str, identity: str) -> Any:
        theirs = self.request((), "identify", name)
        if theirs == identity:
            return load(identity)
        if theirs:
            self.detail = f"{name} should be {identity.replace(':', '.').strip('.')}"
            self.undecided("it needs something from a library, and the answer gave another thing")
        return self._fetch(name)

    def _learn(self, name: str, ours: Any) -> str:
        identity = self._identity(name)
        theirs = self.request((), "identify", name)
        role = self._role(name, ours, identity, theirs)
        used = identity if role == OWN else role
        if role == OWN and name in UNFIT_NAMES or used.partition(":")[0] in UNFIT_MODULES:
            raise Unfit(f"it uses {name}")
        return role

    def _role(self, name: str, ours: Any, identity: str, theirs: str | None) -> str:
        if theirs is None or (identity and identity == theirs):
            return ANSWER if ours is MISSING else OWN
        if theirs.endswith(":") or (is_library(theirs) and self._is_imported(name)):
            with suppress(ImportError):  # as with a module that the students write
                load(theirs)
                return theirs
        if ours is MISSING or identity or is_handle(ours):
            return ANSWER
        data = snapshot(ours, self.classes)
        if data is None:  # a TestCase, say, or a model for the student to fit
            return ANSWER if re.search(rf"\b{name}\b", self.answers) else OWN
        if data != snapshot(self._fetch(name), self.classes):
            return ANSWER
        return OWN if name in self.secret else GIVEN

    def _is_imported(self, name: str) -> bool:
        """Rather than assigned: `mean = np.mean` is an answer, and may be given in other ways."""
        return not re.search(rf"^\s*{name}\s*=", self.answers, re.MULTILINE)

    def list_names(self) -> list[str]:
        return [*self.own, *(self.request((), "names", None) if self.testing else ())]

    # What a test does to names, the student's kernel does too, as far as that is no secret.

    def _untold(self) -> dict[str, Any]:
        bound = self.scope.bindings().items()
        return {name: value for name, value in bound if self.told.get(name, MISSING) is not value}

    def remarks(self) -> Any:
        bindings = {
            name: value
            for name, value in self._untold().items()
            if name in self.reachable and (self.public or value is None or is_handle(value))
        }
        self.told.update(bindings)
        patched = [(n, BUILTINS[n]) for n in PATCHABLE if BUILTINS[n] is not self.unpatched[n]]
        states = [
            (module, random.getstate() if module == "random" else sys.modules[module].get_state())
            for module in self.seeded
        ]
        self.seeded.clear()
        return tuple(bindings.items()), tuple(patched), tuple(states)

    def _shared(self, names: Iterable[str]) -> list[Any]:
        """The values of those names that the student has a copy of, and may hear about."""
        answers = {n: v for n, v in self.fetched.items() if self.roles.get(n, ANSWER) == ANSWER}
        known = {**self.fetched, **self.told} if self.public else answers
        return [known[name] for name in names if known.get(name, MISSING) is not MISSING]

    def act(self, handle: Any, step: str, *message: Any, also: Iterable[Any] = ()) -> Any:
        if message[0] == "getattr":
            return super().act(handle, step, *message)
        try:
            return super().act(handle, step, *message, also=self._shared(self.reachable))
        finally:  # the student's code may have changed them
            self.scope.give_back(self.reachable.intersection(self.fetched))

    def tell_all(self) -> None:
        """Ends the public part, or the test: the student's later cells may use what it set."""
        reachable, self.reachable = self.reachable, frozenset(self._untold())
        changed = [v for v in self._shared([*self.fetched, *self.told]) if not is_handle(v)]
        if self.public and (self.reachable or changed):
            self.request((), "listen", None, also=changed)
        elif any(value is None or is_handle(value) for value in self._untold().values()):
            self.request((), "listen", None)
        self.reachable = reachable
        self.public = False

    def untold_names(self) -> set[str]:
        return set(self._untold())

    def define(self, source: str, name: str, before: dict[str, Any]) -> None:
        """Repeats a public import or definition there, which bound what `before` lacks."""
        with suppress(Exception):
            self.told.update((n, v) for n, v in self._untold().items() if before.get(n) is not v)
            self.request((), "define", source, name)
            if is_written_class(dict.get(self.scope, name)):
                self.classes[name] = self.scope[name]

    def delete(self, name: str) -> None:
        if self.testing:
            self.told.pop(name, None)
            self.request((), "delete", name)

    def compile(self, text: str, filename: str, mode: str, dont_inherit: bool) -> Any:
        tree: Any = ast.parse(text, filename, mode)
        if self.learning:
            check_fit(tree)
        redirect(tree)
        return compile(tree, filename, mode, dont_inherit=dont_inherit)

    def intercept(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and is_handle(arguments[0]):
            if function is type:
                return self.class_of(arguments[0])
            if function is inspect.getsource:
                return self.request((), "source", arguments[0])
        for module in ("random", "numpy.random"):
            if self.testing and function is getattr(sys.modules.get(module), "seed", None):
                self.seeded.add(module)
        return function(*arguments, **keywords)
