"""Reading the instructor's cells: into statements, and for what a referee cannot judge."""

from __future__ import annotations

import ast
import re
import textwrap
from types import CodeType
from typing import Any

from .student import PATCHABLE, PYPLOT

TEST_FILE = "<test>"
INTERCEPT = "__intercept__"
COMPILE = "__compile__"  # for tests that hold their code as text
INTERCEPTED = ("type", "getsource", "seed")  # calls that must reach into the student's kernel
CURRENT_PLOT = ("gca", "gcf", "get_fignums")
MAGIC = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)

# These would watch or change the referee's process, or run a student's text in it. Either way the
# solution might pass, and so might an answer that should not.
UNFIT_MODULES = frozenset(
    "time timeit tracemalloc gc resource psutil signal threading multiprocessing subprocess "
    "pickle _pickle joblib dill".split()
)
UNFIT_NAMES = frozenset(
    "eval exec get_ipython sympify parse_expr catch_warnings settrace setprofile "
    "setrecursionlimit shares_memory may_share_memory getsizeof popen".split()
)
PATCHES = {"sys.stdout", "sys.stderr", *(f"builtins.{name}" for name in PATCHABLE)}


class Unfit(BaseException):
    """The test must run in the student's kernel. The text completes "because ..."."""


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")


def parse(source: str, *, skip_magics: bool) -> ast.Module:
    source = textwrap.dedent(source)
    try:
        return ast.parse(source)
    except SyntaxError:
        magics = [found[0].strip() for found in MAGIC.finditer(source)]
        harmless = skip_magics or all(magic.startswith("%matplotlib") for magic in magics)
        if not magics or not harmless or magics[0].startswith("%%"):
            raise
        return ast.parse(MAGIC.sub(r"\1pass", source))


def check_fit(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        name = _last_name(node)
        if isinstance(node, ast.Attribute) and name in UNFIT_NAMES - {"eval"}:
            raise Unfit(f"it uses {name}")
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for used in (getattr(node, "module", None), *(alias.name for alias in node.names)):
                if used in UNFIT_MODULES or used in UNFIT_NAMES:
                    raise Unfit(f"it uses {used}")
        if isinstance(node, ast.Call) and "patch" in ast.unparse(node.func).split(".")[-2:]:
            if not node.args or getattr(node.args[0], "value", None) not in PATCHES:
                raise Unfit("it patches what the answer runs on")


def attribute_owners(tree: ast.AST) -> set[str]:
    """The names whose attributes it assigns, as `math` in `math.sqrt = None`."""
    targets = (n for n in ast.walk(tree) if isinstance(n, ast.Attribute))
    spelled = {ast.unparse(node) for node in targets if not isinstance(node.ctx, ast.Load)}
    return {target.partition(".")[0] for target in spelled - PATCHES}


def redirect(tree: Any) -> None:
    """Sends the calls that need it through the referee, and `plt` to where the plots are."""
    nodes = list(ast.walk(tree))
    inspects_plot = any(_last_name(node) in CURRENT_PLOT for node in nodes)
    for node in nodes:
        if isinstance(node, ast.Call) and _last_name(node.func) in INTERCEPTED:
            node.args.insert(0, node.func)
            node.func = ast.copy_location(ast.Name(INTERCEPT, ast.Load()), node)
        elif inspects_plot and isinstance(node, ast.Name) and node.id == "plt":
            node.id = PYPLOT


def compile_statement(statement: ast.stmt, filename: str, *, for_value: bool = False) -> CodeType:
    if for_value and isinstance(statement, ast.Expr):
        return compile(ast.Expression(statement.value), filename, "eval", dont_inherit=True)
    return compile(ast.Module([statement], []), filename, "exec", dont_inherit=True)


def definition(statement: ast.stmt, lines: list[str]) -> str | None:
    """Its text, if it only imports or defines, so that running it twice does no harm."""
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return ast.unparse(statement)
    if isinstance(statement, ast.ClassDef) or (
        isinstance(statement, ast.FunctionDef) and not statement.decorator_list
    ):
        first = min(node.lineno for node in (statement, *statement.decorator_list))
        return textwrap.dedent("\n".join(lines[first - 1 : statement.end_lineno]))
    return None
