"""The docstrings of a class and of its attributes. Python keeps only the first, so the source is read."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def prose(docstring: str | None) -> str:
    """As one line."""
    return " ".join((docstring or "").split())


def of_class(cls: type) -> str:
    return prose(ast.get_docstring(_classes_in(cls.__module__)[cls.__name__]))


def of_attributes(cls: type) -> dict[str, str]:
    """By name, with those that it inherits."""
    found = {}
    for owner in (one for one in reversed(cls.__mro__) if one.__module__.startswith("ftran.")):
        for pair in pairwise(_classes_in(owner.__module__)[owner.__name__].body):
            match pair:
                case (
                    ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    found[name] = prose(text)
    return found


@cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}
