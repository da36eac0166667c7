"""Works out the expressions of a setup.py, as far as its text and the names of files decide."""

import ast
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from wheelkiln.migrate.torchsetup.values import SET_WITH_CUDA, Unknown, Word, as_items, known

# What Python raises for values that do not fit an operation.
UNFIT = (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)
_MOST_STEPS, _LONGEST = 200_000, 100_000
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    **dict.fromkeys((ast.Eq, ast.Is), operator.eq),
    **dict.fromkeys((ast.NotEq, ast.IsNot), operator.ne),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}


class EndlessError(Exception):
    pass


class Expressions:
    """Each method named after a kind of node gives its value, or raises one of UNFIT."""

    def __init__(self, constants: dict[str, object]) -> None:
        self.names = ChainMap[str, Any]()
        self._constants, self._steps = constants, 0

    def value(self, node: ast.expr) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise EndlessError
        try:
            value = getattr(self, f"_{type(node).__name__.lower()}")(node)
        except UNFIT:
            return Unknown(node)
        return Word(value, node.lineno) if type(value) is str else value

    def truth(self, node: ast.expr) -> bool | None:
        value = self.value(node)
        if isinstance(value, Unknown):
            return True if value.name in SET_WITH_CUDA else None
        is_open = isinstance(value, list) and value and all(type(v) is Unknown for v in value)
        return None if is_open else bool(value)

    def choice(self, node: ast.If | ast.IfExp) -> bool | None:
        return self.truth(node.test)

    def named(self, name: str, node: ast.expr | ast.stmt) -> Any:
        return self._constants.get(name, Unknown(node, name))

    def bind(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                fits = isinstance(value, list | tuple) and len(value) == len(parts)
                for index, part in enumerate(parts):
                    self.bind(part, value[index] if fits else Unknown(target))
            case ast.Subscript(container, key):
                self.value(container)[known(self.value(key))] = value
            case _:
                raise TypeError(target)

    @contextmanager
    def scope(self, outer: ChainMap[str, Any]) -> Iterator[None]:
        before, self.names = self.names, outer.new_child()
        try:
            yield
        finally:
            self.names = before

    def items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        groups = (
            as_items(self.value(n.value)) if isinstance(n, ast.Starred) else [self.value(n)]
            for n in nodes
        )
        return [item for group in groups for item in group]

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _name(self, node: ast.Name) -> Any:
        value = self.names[node.id] if node.id in self.names else self.named(node.id, node)
        return Unknown(node, value.name) if isinstance(value, Unknown) and value.name else value

    def _attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, PurePosixPath) and node.attr in ("parent", "name", "stem", "suffix"):
            return getattr(owner, node.attr)
        return self.named(f"{owner.name}.{node.attr}", node) if owner.name else Unknown(node)

    def _list(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def _tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def _dict(self, node: ast.Dict) -> dict[Any, Any]:
        joined: dict[Any, Any] = {}
        for key, value in zip(node.keys, map(self.value, node.values), strict=True):
            joined |= {known(self.value(key)): value} if key else value
        return joined

    def _subscript(self, node: ast.Subscript) -> Any:
        container = self.value(node.value)
        in_order = container if isinstance(container, dict) else known(container)
        return in_order[known(self.value(node.slice))]

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _joinedstr(self, node: ast.JoinedStr) -> str:
        return "".join(str(known(self.value(part))) for part in node.values)

    def _formattedvalue(self, node: ast.FormattedValue) -> Any:
        is_plain = node.conversion == -1 and not node.format_spec
        return self.value(node.value) if is_plain else Unknown(node)

    def _binop(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Add) and list in (type(left), type(right)):
            result = as_items(left) + as_items(right)
        else:
            operations = {ast.Add: operator.add, ast.Div: operator.truediv, ast.Mod: operator.mod}
            result = operations[type(node.op)](known(left), known(right))
        if isinstance(result, str | list | tuple) and len(result) > _LONGEST:
            raise EndlessError
        return result

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) and (truth := self.truth(node.operand)) is not None:
            return not truth
        return -self.value(node.operand) if isinstance(node.op, ast.USub) else Unknown(node)

    def _boolop(self, node: ast.BoolOp) -> Any:
        """One operand can decide it, though an earlier one is unknown."""
        deciding, is_open = isinstance(node.op, ast.Or), False
        for operand in node.values:
            truth = self.truth(operand)
            if truth is deciding:
                return deciding if is_open else self.value(operand)
            is_open |= truth is None
        return Unknown(node) if is_open else self.value(node.values[-1])

    def _compare(self, node: ast.Compare) -> bool:
        (kind,), (left, right) = node.ops, self.items([node.left, *node.comparators])
        if right is None and isinstance(left, Unknown) and left.name in SET_WITH_CUDA:
            left = True
        return _COMPARISONS[type(kind)](known(left), known(right))

    def _ifexp(self, node: ast.IfExp) -> Any:
        holds = self.choice(node)
        return Unknown(node) if holds is None else self.value(node.body if holds else node.orelse)

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        with self.scope(self.names):
            return list(self._produced(node, node.generators))

    _generatorexp = _listcomp

    def _produced(
        self, node: ast.ListComp | ast.GeneratorExp, loops: list[ast.comprehension]
    ) -> Iterator[Any]:
        for item in as_items(self.value(loops[0].iter)):
            self.bind(loops[0].target, item)
            tests = [self.truth(test) for test in loops[0].ifs]
            if isinstance(item, Unknown) or None in tests:
                yield Unknown(node)
            elif all(tests):
                yield from self._produced(node, loops[1:]) if loops[1:] else [self.value(node.elt)]
