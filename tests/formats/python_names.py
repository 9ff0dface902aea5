"""Lists the Python names that a release's manual mentions, with their parameters and the place of each.

It imports nothing from the tests, so that it also runs on a past release:

    PYTHONPATH=CHECKOUT python tests/formats/python_names.py CHECKOUT SIMULATOR_MODULE > python-names.txt
"""

import importlib
import inspect
import re
import sys
from contextlib import suppress
from pathlib import Path

NOT_CALLED = {"Address", "Context", "OrderView", "Outcome", "Transaction", "World"}  # programs only read these


def python_names(manual, simulator="pm_engine.sim"):
    pages = [manual / "README.md", *manual.glob("docs/*.md")]
    mentioned = {word for page in pages for word in re.findall(r"\b[A-Za-z]\w*", page.read_text())}
    modules = {
        "strategy": "pm_engine",
        "testing": "pm_engine.testing",
        "history": "pm_engine.history",
        "sim": simulator,
    }
    for label, module_name in modules.items():
        module = importlib.import_module(module_name)
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
        for name in mentioned.intersection(getattr(module, "__all__", own)):
            value = getattr(module, name)
            yield f"{label}.{name}"
            if name not in NOT_CALLED:
                yield from _parameters(f"{label}.{name}", value)
            if inspect.isclass(value):
                for member in mentioned.intersection(dir(value)) - set(dir(str)):
                    yield f"{label}.{name}.{member}"
                    yield from _parameters(f"{label}.{name}.{member}", getattr(value, member, None))


def _parameters(path, function):
    with suppress(TypeError, ValueError):  # it cannot be called, or has no signature
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.name == "self":
                continue
            yield f"{path}({parameter.name}=)"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{path}({parameter.name} at {place})"


if __name__ == "__main__":
    print(*sorted(set(python_names(Path(sys.argv[1]), sys.argv[2]))), sep="\n")
