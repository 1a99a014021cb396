"""Loading a model's files so that its calls, powers and loops pass through a child's hooks.

The hooks see objects and not names, so no alias hides a call. Patching the libraries would do that
too, but it cannot reach operators, methods of built-in types, or the order of a set.
"""

import ast
import builtins
import copy
import operator
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from ...runtime import jit, loader

Hook = Callable[[Any], Any]

_OPERATORS = {ast.Pow: "pow", ast.MatMult: "matmul"}
#: The code as written, for each rewritten code object, which is kept so that its address holds.
_written: dict[int, tuple[CodeType, CodeType]] = {}


def install(
    owns: Callable[[dict[str, Any]], bool], called: Hook, passed: Hook, walked: Hook
) -> None:
    """From now on, rewrite the model's files on import. It cannot be undone."""
    vars(builtins).update(
        _check_called=called, _check_passed=passed, _check_walked=walked, _check_operator=operator
    )
    plain = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, name: str) -> CodeType | None:
        if owns({"__name__": name, "__file__": self.path}):
            return _compile(self.get_data(self.path), self.path)
        return plain(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    vars(loader)["compile"] = _compile


def for_compiler(callee: Any) -> Any:
    """`callee`, but if it hands functions to Numba, it gives them their own code back first."""
    if callee is jit.portable:
        return _portable
    home = callee.__module__ if type(callee) is FunctionType else None
    if not (callee is jit.kernel or callee is jit.Kernel or str(home).startswith("numba.")):
        return callee

    def call(*args: Any, **kwargs: Any) -> Any:
        for function in args:
            if type(function) is FunctionType:
                function.__code__ = _as_written(function)
        return callee(*args, **kwargs)

    return call


def _portable(function: Any) -> Any:
    body = FunctionType(
        _as_written(function),
        function.__globals__,
        None,
        function.__defaults__,
        function.__closure__,
    )
    jit.BODIES[function] = body
    return function


def _as_written(function: FunctionType) -> CodeType:
    return _written.get(id(function.__code__), (function.__code__,))[0]


def _compile(source: bytes, path: Any, *args: object, **kwargs: object) -> CodeType:
    tree = ast.parse(source, path)
    written: CodeType = compile(tree, path, "exec", dont_inherit=True)
    tree = ast.fix_missing_locations(_Rewriter().visit(tree))
    rewritten: CodeType = compile(tree, path, "exec", dont_inherit=True)
    pairs = [(written, rewritten)]
    for pair in pairs:
        _written[id(pair[1])] = pair
        inner = ([c for c in code.co_consts if isinstance(c, CodeType)] for code in pair)
        pairs += zip(*inner, strict=True)
    return rewritten


def _through(hook: str, node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(f"_check_{hook}", ast.Load()), [node], []), node)


def _operation(name: str, left: ast.expr, right: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name("_check_operator", ast.Load()), name, ast.Load())
    return ast.Call(_through("called", function), [left, right], [])


def _passed(node: ast.expr) -> ast.expr:
    return _through("passed", node) if isinstance(node, ast.Name | ast.Attribute) else node


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        # Annotations may be kept as text, and are no part of an outcome.
        kept = {name: getattr(node, name, None) for name in ("annotation", "returns")}
        kept = {name: value for name, value in kept.items() if value}
        vars(node).update(dict.fromkeys(kept))
        self.generic_visit(node)
        vars(node).update(kept)
        match node:
            case ast.Call():
                node.func = _through("called", node.func)
                node.args = list(map(_passed, node.args))
            case ast.keyword():
                node.value = _passed(node.value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.decorator_list = [_through("called", each) for each in node.decorator_list]
            case ast.For() | ast.comprehension():
                node.iter = _through("walked", node.iter)
            case (
                ast.Starred(ctx=ast.Load())
                | ast.YieldFrom()
                | ast.Assign(targets=[ast.Tuple() | ast.List()])
                | ast.AugAssign(op=ast.Add())
            ):
                node.value = _through("walked", node.value)
            case ast.BinOp(op=ast.Pow() | ast.MatMult()):
                call = _operation(_OPERATORS[type(node.op)], node.left, node.right)
                return ast.copy_location(call, node)
            # The target is read a second time, so it must be free of calls.
            case ast.AugAssign(op=ast.Pow() | ast.MatMult()) if not any(
                isinstance(part, ast.Call) for part in ast.walk(node.target)
            ):
                old = copy.copy(node.target)
                old.ctx = ast.Load()
                call = _operation(f"i{_OPERATORS[type(node.op)]}", old, node.value)
                return ast.copy_location(ast.Assign([node.target], call), node)
        return node
