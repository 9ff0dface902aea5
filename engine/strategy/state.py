"""`ctx.state`: a JSON mapping that outlives a restart."""

import json
from typing import Any

LONGEST_STATE = 1_000_000  # characters of JSON


class KeptState:
    def __init__(self, text: str = "{}") -> None:
        self.mapping: dict[str, Any] = json.loads(text)
        self._text = text
        self._saved = json.loads(text)

    def take_change(self) -> str | None:
        """The JSON to store, if it changed. What would not come back the same is undone, and raises."""
        try:
            if self.mapping == self._saved:
                return None
            text = json.dumps(self.mapping, allow_nan=False)
            if len(text) > LONGEST_STATE:
                raise ValueError(f"it is longer than {LONGEST_STATE:,} characters")
            if (restored := json.loads(text)) != self.mapping:
                raise ValueError("JSON has only string keys, and lists in place of tuples")
        except (TypeError, ValueError, RecursionError) as error:
            self.mapping.clear()
            self.mapping.update(json.loads(self._text))
            raise ValueError(f"ctx.state cannot be stored: {error}") from None
        self._text, self._saved = text, restored
        return text
