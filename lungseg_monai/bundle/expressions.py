"""The few `$` expressions that a config from elsewhere may hold. They are parsed, never evaluated."""

import ast
import re

REFERENCE = re.compile(r"@\w+(?:(?:#|::)\w+)*", re.ASCII)
_NAMED = {"@cases": "cases", "@model": "model"}
_CHARACTERS = re.compile(r"[\w .()\[\]'=+*/-]{1,200}", re.ASCII)


def is_harmless(expression: str) -> bool:
    """Whether the text after ``$`` only does arithmetic on the config's own items, or starts one of its engines."""
    # MONAI replaces references as text, also inside quotes. These stand-ins break a quote in the same way.
    source = REFERENCE.sub(lambda found: f"{_NAMED.get(found[0], 'item')}['']", expression)
    if not _CHARACTERS.fullmatch(source):
        return False
    try:
        return _harmless(ast.parse(source, mode="eval").body)
    except SyntaxError:
        return False


def _harmless(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=int() | float() | None) | ast.List(elts=[]):
            return True
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.FloorDiv(), right):
            return _harmless(left) and _harmless(right)
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            return _harmless(operand)
        case ast.IfExp(test, body, otherwise):
            return all(map(_harmless, (test, body, otherwise)))
        case ast.Call(ast.Name("len" | "int" | "float") | ast.Attribute(ast.Name("torch"), "manual_seed"), [value], []):
            return _harmless(value)
        case ast.Call(ast.Attribute(owner, "run" | "parameters"), [], []):
            return _is_reference(owner, "item")
        case ast.Call(function, [], [ast.keyword("section", ast.Constant(str(section)))]):
            return _is_reference(function, "cases") and section.isalpha()
        case ast.Subscript(owner, ast.Constant(str(setting))) if setting:
            return _is_reference(owner, "model") and setting.isidentifier()
    return _is_reference(node, "item")


def _is_reference(node: ast.expr, name: str) -> bool:
    match node:
        case ast.Subscript(ast.Name(found), ast.Constant("")):
            return found == name
    return False
