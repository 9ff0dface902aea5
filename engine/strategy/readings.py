"""The latest of each input, as a shard keeps it and as a hook reads it."""

import math
from typing import Any

import attrs


@attrs.frozen
class Reading:
    """An input's latest `value`, and its `age` in seconds. Until the first has come, they are None and infinity."""

    value: Any = None
    age: float = math.inf
