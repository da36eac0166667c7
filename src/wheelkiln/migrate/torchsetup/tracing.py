"""Follows a setup.py's statements to the arguments of its extensions, with CUDA or without."""

import ast
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from wheelkiln.migrate.torchsetup import values
from wheelkiln.migrate.torchsetup.expressions import UNFIT, Expressions
from wheelkiln.migrate.torchsetup.values import Unknown, as_items, known

OF_TORCH = ("CppExtension", "CUDAExtension")
_KINDS = {str: "str", list: "list", dict: "dict", PurePosixPath: "Path"}


class Leftover(NamedTuple):
    line: int
    text: str
    reason: str

    @classmethod
    def of(cls, node: ast.expr | ast.stmt, reason: str) -> "Leftover":
        return cls(node.lineno, ast.unparse(node).partition("\n")[0], reason)


class Extension(NamedTuple):
    node: ast.Call
    kind: str
    arguments: dict[str, Any]


class _Function(NamedTuple):
    node: ast.FunctionDef
    outer: ChainMap[str, Any]


class _Exit(NamedTuple):
    node: ast.stmt
    value: Any = None


def mentions(nodes: Sequence[ast.AST], *names: str) -> bool:
    inside = (part for node in nodes for part in ast.walk(node))
    return any(getattr(part, "id", getattr(part, "attr", "")) in names for part in inside)


def exported_by(node: ast.AST) -> tuple[str, ast.expr] | None:
    """The environment variable that a statement sets, and its value."""
    match node:
        case ast.Assign([ast.Subscript(owner, ast.Constant(str() as name))], value) | ast.Expr(
            ast.Call(ast.Attribute(owner, "setdefault"), [ast.Constant(str() as name), value])
        ) if ast.unparse(owner) in ("os.environ", "environ"):
            return name, value
    return None


class Trace(Expressions):
    def __init__(self, root: Path, has_cuda: bool) -> None:
        super().__init__(values.constants(root, has_cuda))
        self.has_cuda, self._functions = has_cuda, values.functions(root, has_cuda)
        self.extensions: list[Extension] = []
        self.setup: dict[str, Any] = {}
        self.setup_line = 1
        self.exported: dict[ast.AST, Any] = {}  # what each assignment to a variable gave it
        self.leftovers: list[Leftover] = []

    def follow(self, statements: Sequence[ast.stmt]) -> _Exit | None:
        for statement in statements:
            try:
                if left := self._statement(statement):
                    return left
            except UNFIT:
                self._pass_over(statement)
        return None

    def choice(self, node: ast.If | ast.IfExp) -> bool | None:
        """A test that cannot be decided is taken to lead to the extensions behind it."""
        if (holds := self.truth(node.test)) is not None:
            return holds
        body, other = (b if isinstance(b, list) else [b] for b in (node.body, node.orelse))
        if (in_body := mentions(body, "CUDAExtension")) != mentions(other, "CUDAExtension"):
            holds, meaning = in_body == self.has_cuda, "to ask whether the build has CUDA"
        elif mentions([*body, *other], *OF_TORCH):
            holds = mentions(body, *OF_TORCH)
            meaning = f"as {str(holds).lower()}"
        else:
            return None
        self.leftovers.append(Leftover.of(node.test, f"is taken {meaning}"))
        return holds

    def _statement(self, node: ast.stmt) -> _Exit | None:
        match node:
            case ast.If() if (holds := self.choice(node)) is not None:
                return self.follow(node.body if holds else node.orelse)
            case ast.For():
                return self._loop(node)
            case ast.With():
                return self.follow(node.body)
            case ast.Try():
                left = self.follow([*node.body, *node.orelse, *node.finalbody])
                return _Exit(left.node, Unknown(left.node)) if left and node.handlers else left
            case ast.Return(value):
                is_open = self.names.maps[0].get("return") or not value
                return _Exit(node, Unknown(node) if is_open or not value else self.value(value))
            case ast.Break() | ast.Continue():
                return _Exit(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef():
                self.names[node.name] = _Function(node, self.names)
            case _:
                self._change(node)
        return None

    def _change(self, node: ast.stmt) -> None:
        if export := exported_by(node):
            self.exported[node] = self.value(export[1])
            return
        match node:
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.bind(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.bind(target, self.value(value))
            case ast.AugAssign(target, ast.Add(), value) if type(self.value(target)) is list:
                self.value(target).extend(as_items(self.value(value))[:10_000])
            case ast.AugAssign(target, operation, value):
                joined = ast.copy_location(ast.BinOp(target, operation, value), node)
                self.bind(target, self.value(joined))
            case ast.Expr(value) if not isinstance(self.value(value), Unknown):
                pass
            case _:
                self._pass_over(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            origin = f"{node.module}.{name}" if isinstance(node, ast.ImportFrom) else name
            self.names[alias.asname or name] = self.named(origin, node)

    def _loop(self, node: ast.For) -> _Exit | None:
        for item in as_items(self.value(node.iter)):
            self.bind(node.target, item)
            if isinstance(item, Unknown):
                self._pass_over(node)
            elif (left := self.follow(node.body)) and not isinstance(left.node, ast.Continue):
                return left if isinstance(left.node, ast.Return) else None
        return self.follow(node.orelse)

    def _pass_over(self, node: ast.stmt) -> None:
        """Whatever the statement might change gets an unknown part."""
        for part in (part for part in ast.walk(node) if isinstance(part, ast.stmt)):
            match part:
                case ast.Assign(targets) | ast.Delete(targets):
                    changed = targets
                case ast.AugAssign(target) | ast.AnnAssign(target):
                    changed = [target]
                case ast.Expr(ast.Call(ast.Attribute(owner), given)):
                    changed = [e for e in (owner, *given) if self._is_changeable(e)]
                case ast.Expr(ast.Call(ast.Name(name), given)) if name != "print":
                    changed = [each for each in given if self._is_changeable(each)]
                case ast.Return():
                    self.names["return"], changed = True, []  # No variable can have that name.
                case _:
                    changed = []
            for each in changed:
                self._blur(each, part)

    def _is_changeable(self, node: ast.expr) -> bool:
        is_place = isinstance(node, ast.Name | ast.Subscript | ast.Attribute)
        owner = node.value if isinstance(node, ast.Attribute) else node
        return is_place and isinstance(self.value(owner), list | dict | Extension)

    def _blur(self, target: ast.expr, cause: ast.stmt) -> None:
        value = self.value(target)
        if isinstance(value, list):
            value.append(Unknown(cause))
        elif isinstance(value, dict):
            value[f"line {cause.lineno}"] = Unknown(cause)
        elif isinstance(value, Extension):
            value.arguments[f"line {cause.lineno}"] = Unknown(cause)
        elif isinstance(target, ast.Subscript | ast.Attribute):
            if self._is_changeable(target.value):
                self._blur(target.value, cause)
        elif isinstance(target, ast.Name | ast.Tuple):
            self.bind(target, Unknown(cause))

    def _call(self, node: ast.Call) -> Any:
        given, keywords = self.items(node.args), dict[str, Any]()
        for keyword in node.keywords:
            value = self.value(keyword.value)
            is_spread = not keyword.arg and isinstance(value, dict)
            keywords |= value if is_spread else {keyword.arg or "**": value}
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            if kind := next((k for cls, k in _KINDS.items() if isinstance(owner, cls)), ""):
                return self._apply(f"{kind}.{node.func.attr}", node, [owner, *given], keywords)
        if isinstance(called := self.value(node.func), _Function):
            return self._enter(called, given, keywords)
        return self._apply(called.name, node, given, keywords)

    def _apply(self, name: str, node: ast.Call, given: list[Any], keywords: dict[str, Any]) -> Any:
        last = name.rpartition(".")[2]
        if last.endswith("Extension") and last != "BuildExtension":
            order = ("name", "sources", "include_dirs", "define_macros", "undef_macros")
            self.extensions.append(
                Extension(node, last, dict(zip(order, given, strict=False)) | keywords)
            )
            return self.extensions[-1]
        if last == "setup":
            self.setup, self.setup_line = keywords, node.lineno
            return None
        if name in ("os.getenv", "os.environ.get"):
            return self._variable(node, *given, **keywords)
        if name in values.OF_CONTAINERS:
            return values.OF_CONTAINERS[name](*given, **keywords)
        return self._functions[name](*known(given), **known(keywords))

    def _variable(self, node: ast.Call, key: str, default: Any = None) -> Any:
        if key == "FORCE_CUDA":
            return "1" if self.has_cuda else default
        self.leftovers.append(Leftover.of(node, "is read as if that variable were not set"))
        return default

    def _enter(self, function: _Function, given: list[Any], keywords: dict[str, Any]) -> Any:
        declared = function.node.args
        names = [each.arg for each in (*declared.posonlyargs, *declared.args)]
        with self.scope(function.outer):
            defaults = zip(names[::-1], declared.defaults[::-1], strict=False)
            self.names.update({name: self.value(default) for name, default in defaults})
            self.names.update(dict(zip(names, given, strict=False)) | keywords)
            if declared.kwarg:
                others = {key: value for key, value in keywords.items() if key not in names}
                self.names[declared.kwarg.arg] = others
            left = self.follow(function.node.body)
            return (
                left.value if left else Unknown(function.node) if "return" in self.names else None
            )
