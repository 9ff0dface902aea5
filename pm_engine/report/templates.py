"""Loads the templates of this folder. All that they are given is escaped."""

import functools

import jinja2

from pm_engine.engine.amounts import dollars, plain
from pm_engine.formatting.display import counted, printable, spoken
from pm_engine.report import wording


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pm_engine.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    own = (wording.count, wording.cents, wording.percent, wording.duration, wording.moment)
    environment.filters |= {spell.__name__: spell for spell in (dollars, plain, counted, printable, spoken, *own)}
    return environment
