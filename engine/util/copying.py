"""A quick `attrs.evolve` for the ledger's records, which are copied some twenty times for each fill.

`attrs.evolve` passes every field through `__init__` again, which takes fifteen times as long. This copies `__dict__`.
So it is only for a class that has `slots=False`, and no validator, converter or cached property.
"""

from typing import TYPE_CHECKING

__all__ = ["quick_evolve"]

if TYPE_CHECKING:
    from attrs import evolve as quick_evolve  # so that the names and types of the changes are checked
else:

    def quick_evolve(record, /, **changes):
        fields = record.__dict__.copy()
        fields.update(changes)
        copy = object.__new__(type(record))
        object.__setattr__(copy, "__dict__", fields)
        return copy
