"""Reads from the source what Python does not keep: the description of each field, and its type as it was written."""

import ast
import functools
import inspect
import io
import textwrap
import tokenize
from collections.abc import Iterator
from itertools import pairwise
from types import ModuleType

import attrs


@attrs.frozen
class Declaration:
    annotation: str  # empty if it has none
    description: str  # the docstring on the next line, or else the comment at the end of its own. Empty with neither


@functools.cache
def declarations_in(owner: type | ModuleType) -> dict[str, Declaration]:
    """The names that a module or a class assigns, in order. A class's include those that `__init__` sets on `self`."""
    try:
        source = textwrap.dedent(inspect.getsource(owner))
        body = ast.parse(source).body
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (OSError, TypeError, SyntaxError, ValueError, tokenize.TokenError):  # built in, or being edited
        return {}
    if isinstance(owner, type) and body and isinstance(body[0], ast.ClassDef):
        body = body[0].body
    comments = {token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT}
    found = dict(_assigned(body, "", comments))
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            for name, declaration in _assigned(node.body, "self.", comments):
                found.setdefault(name, declaration)
    return found


def _assigned(body: list[ast.stmt], prefix: str, comments: dict[int, str]) -> Iterator[tuple[str, Declaration]]:
    for node, following in pairwise([*body, ast.Pass()]):
        match node:
            case ast.AnnAssign(target=target, annotation=written):
                annotation = ast.unparse(written)
            case ast.Assign(targets=[target]):
                annotation = ""
            case _:
                continue
        match following:
            case ast.Expr(value=ast.Constant(value=str(docstring))):
                description = inspect.cleandoc(docstring)
            case _:
                description = comments.get(node.lineno, "")
        name = ast.unparse(target)
        if name.startswith(prefix) and name.removeprefix(prefix).isidentifier():
            yield name.removeprefix(prefix), Declaration(annotation, description)
