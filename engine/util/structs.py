"""The base of the values that are made or copied many times for each order.

msgspec builds, copies and compares a struct in C, about ten times as fast as attrs does a class. This is all that the
engine takes from msgspec: encoding is for the adapters.
"""

from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import asdict, astuple

if TYPE_CHECKING:
    from dataclasses import replace  # so that the names and types of the changes are checked
else:
    from msgspec.structs import replace

__all__ = ["Struct", "asdict", "astuple", "field", "replace"]
