"""Keeps strategies from buying back an outcome that the operator has sold, until the operator allows it."""

from collections.abc import Iterable

import attrs

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.halts import EntryBan
from pm_engine.engine.records.orders import OPERATOR, Lineage
from pm_engine.engine.records.refusals import Reason, Refusal


class EntryBans:
    def __init__(self, journal: Journal, stored: Iterable[EntryBan]) -> None:
        self._journal = journal
        self._bans = {ban.token_id: ban for ban in stored}

    @property
    def count(self) -> int:
        return len(self._bans)

    @property
    def all(self) -> list[EntryBan]:
        return list(self._bans.values())

    def add(self, position: Lineage, cause: str, now: float) -> None:
        ban = EntryBan(position.token_id, position.label, active=True, cause=cause, at=now)
        self._bans[position.token_id] = ban
        self._journal.publish(ban)

    def lift(self, token_id: str, cause: str, now: float) -> None:
        if ban := self._bans.pop(token_id, None):
            self._journal.publish(attrs.evolve(ban, active=False, cause=cause, at=now))

    def lift_all(self, cause: str, now: float) -> None:
        for token_id in list(self._bans):
            self.lift(token_id, cause, now)

    def check(self, buy: Lineage) -> Refusal | None:
        if (ban := self._bans.get(buy.token_id)) and buy.strategy != OPERATOR:
            return Refusal(Reason.OPERATOR_EXIT, f"{ban.cause}, so it is not bought until `pm-engine resume`")
        return None
