"""The pages of what the settings file may hold: its own keys, and the built-in strategies' parameters."""

import inspect
import json
import pkgutil
import sys
import tomllib
from collections.abc import Iterator

import attrs
import msgspec
from msgspec import inspect as types

from ops.reference.page import ROOT, Page
from pm_engine.config.declarations import declarations_in
from pm_engine.config.settings import DEFAULT_TAGS, PAPER_LIMITS, PRODUCTION, Settings, StrategyTable

# These keys default to None in their class, which stands for a value that is filled in later.
LATER_DEFAULTS = {
    "universe.tags": f"`{json.dumps(DEFAULT_TAGS)}`",
    **{f"risk.{key}": f"`{limit}` on paper" for key, limit in PAPER_LIMITS.items()},
    **{f"venue.{key}": f'`"{url}"`' for key, url in PRODUCTION.items()},
}
HEADINGS = ["Key", "Type", "Default", "Meaning"]


def keys_page() -> Page:
    page = Page(
        "Settings keys",
        "Every key of `pm-engine.toml`. For an example of the file, and for the secrets, which come from the "
        "environment, see docs/settings.md.",
    )
    fields = msgspec.structs.fields(Settings)
    tables = {"[[strategy]]": StrategyTable}
    tables |= {f"[{each.name}]": each.type for each in fields if hasattr(each.type, "__struct_fields__")}
    page.heading(2, "Top level")
    page.prose("These go before the first table.")
    page.table(HEADINGS, _keys(page, "", Settings, leave_out=[name.strip("[]") for name in tables]))
    for heading, table in tables.items():
        page.heading(2, f"`{heading}`")
        page.prose(page.described(heading, inspect.cleandoc(table.__doc__ or "")))
        page.table(HEADINGS, _keys(page, heading.strip("[]") + ".", table, leave_out=[]))
    return page


def _keys(page: Page, prefix: str, table: type, leave_out: list[str]) -> Iterator[list[str]]:
    for field in types.type_info(table).fields:
        if field.name in leave_out:
            continue
        if field.required:
            default = "Required"
        else:
            default = _toml(field.default_factory() if field.default is msgspec.NODEFAULT else field.default)
        key = prefix + field.name
        meaning = page.described(key, declarations_in(table)[field.name].description)
        yield [f"`{field.name}`", _in_words(field.type), LATER_DEFAULTS.get(key, default), meaning]


def _in_words(kind: types.Type) -> str:
    match kind:
        case types.Metadata():
            return _in_words(kind.type)
        case types.UnionType():
            return " or ".join(_in_words(each) for each in kind.types if not isinstance(each, types.NoneType))
        case types.LiteralType():
            return " or ".join(map(_toml, kind.values))
        case types.IntType() | types.FloatType():
            name = "integer" if isinstance(kind, types.IntType) else "number"
            if kind.ge is None:
                return name
            return f"{name} from {kind.ge:,g}" + ("" if kind.le is None or kind.le > 1e6 else f" to {kind.le:,g}")
        case types.ListType() | types.VarTupleType():
            return f"list of {_in_words(kind.item_type)}"
    return {types.StrType: "text", types.BoolType: "boolean", types.DictType: "table"}[type(kind)]


def built_ins_page() -> Page:
    page = Page(
        "Built-ins' parameters",
        "Name a built-in strategy in `use`, and set these in its `params`. For what each does, and the reasons for its "
        "defaults, see docs/built-ins.md.",
    )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for name, target in project["entry-points"]["pm_engine.strategies"].items():
        strategy = pkgutil.resolve_name(target)
        page.heading(2, f"`{name}`")
        page.prose(page.described(name, inspect.getdoc(sys.modules[strategy.__module__])).partition("\n\n")[0])
        page.table(HEADINGS, _parameters(page, name, strategy))
        for inner in dict.fromkeys(each.type for each in attrs.fields(strategy) if attrs.has(each.type)):
            page.heading(3, f"`{inner.__name__}`")
            page.prose(page.described(inner.__name__, inspect.getdoc(inner)))
            page.table(HEADINGS, _parameters(page, inner.__name__, inner))
    return page


def _parameters(page: Page, name: str, cls: type) -> Iterator[list[str]]:
    for field in attrs.fields(cls):
        if field.init:
            kind = f"`{field.type.__name__}` table" if attrs.has(field.type) else _in_words(types.type_info(field.type))
            default = "Required" if field.default is attrs.NOTHING else _toml(field.default)
            meaning = page.described(f"{name}.{field.name}", declarations_in(cls)[field.name].description)
            yield [f"`{field.name}`", kind, default, meaning]


def _toml(value: object) -> str:
    if value is None:
        return "Not set"
    if attrs.has(type(value)):
        changed = attrs.asdict(value, filter=lambda field, each: each != field.default or field.name == "order_type")
        return "`{ " + ", ".join(f"{key} = {json.dumps(each)}" for key, each in changed.items()) + " }`"
    return f"`{json.dumps(value)}`"
