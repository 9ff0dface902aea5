"""The JSON of an operator's request, which the API and its client share."""

from typing import Annotated, Literal, Self

import msgspec

from pm_engine.engine.amounts import MICRO, parse_micros
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import (
    Adopt,
    CancelOrders,
    ExitPosition,
    Instruction,
    LiftHalt,
    PauseStrategy,
    PlaceOrder,
    Redeem,
    Resolve,
    ResumeStrategy,
    SetHalt,
    TakeBackExit,
)
from pm_engine.engine.records.orders import Side

CONFIRM_FIRST = 428  # the status that answers a resolve which is not yet confirmed
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
Amount = Annotated[float, msgspec.Meta(ge=0.01, le=1e9)]  # of shares or of dollars
Limit = Annotated[float, msgspec.Meta(ge=0.0001, lt=1)]


class ActRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    act: Literal["halt", "pause", "resume", "resolve", "redeem", "exit", "take_back", "adopt", "buy", "sell", "cancel"]
    who: Name
    halt: HaltKind = HaltKind.DRAIN
    order_id: Annotated[str, msgspec.Meta(pattern=r"^(0x[0-9a-fA-F]{6,64}|op-[0-9a-f]{16}|all)\Z")] | None = None
    outcome: Literal["gone", "live"] | None = None
    with_outside: bool = False
    write_off: bool = False
    position: Name | None = None
    strategy: Name | None = None
    price: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    min_price: Limit | None = None
    token_id: Name | None = None
    shares: Amount | None = None
    cash: Amount | None = None
    immediate: bool = False
    force_price: bool = False
    id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{0,64}\Z")] = ""  # of the request
    confirm: str = ""

    @classmethod
    def of(cls, instruction: Instruction | Adopt, who: str) -> Self:
        if isinstance(instruction, Adopt):
            return cls(
                "adopt",
                who,
                position=instruction.token_id or "all",
                strategy=instruction.strategy,
                price=_units(instruction.price),
                confirm=instruction.agreed,
            )
        if isinstance(instruction, Redeem):
            return cls("redeem", who, with_outside=instruction.with_outside, write_off=instruction.write_off)
        if isinstance(instruction, ExitPosition):
            return cls(
                "exit",
                who,
                position=instruction.position or "all",
                shares=_units(instruction.shares),
                min_price=_units(instruction.min_price),
                id=instruction.request_id,
            )
        if isinstance(instruction, TakeBackExit):
            return cls("take_back", who, position=instruction.position or "all")
        if isinstance(instruction, PlaceOrder):
            return cls(
                "buy" if instruction.side is Side.BUY else "sell",
                who,
                token_id=instruction.token_id,
                shares=_units(instruction.shares),
                cash=_units(instruction.cash),
                price=_units(instruction.price),
                immediate=instruction.immediate,
                force_price=instruction.force_price,
                strategy=instruction.strategy,
                id=instruction.request_id,
            )
        if isinstance(instruction, CancelOrders):
            return cls("cancel", who, order_id=instruction.order_id or "all")
        if isinstance(instruction, PauseStrategy | ResumeStrategy):
            return cls(
                "pause" if isinstance(instruction, PauseStrategy) else "resume", who, strategy=instruction.strategy
            )
        if isinstance(instruction, Resolve):
            return cls("resolve", who, order_id=instruction.order_id, outcome=instruction.outcome)
        return cls("halt" if isinstance(instruction, SetHalt) else "resume", who, instruction.kind)

    def instruction(self) -> Instruction | Adopt:
        if self.act == "adopt":
            if not self.position:
                raise ValueError('adopt needs position: a token id, or "all"')
            if self.position == "all" and self.price is not None:
                raise ValueError("a price is for one position")
            token_id = None if self.position == "all" else self.position
            return Adopt(token_id, self.strategy, _micros(self.price), self.confirm)
        if self.act == "redeem":
            return Redeem(self.with_outside, self.write_off)
        if self.act in ("exit", "take_back"):
            return self._exit()
        if self.act in ("buy", "sell"):
            return self._order()
        if self.act == "cancel":
            if not self.order_id:
                raise ValueError('cancel needs order_id: an id, or "all"')
            return CancelOrders(None if self.order_id == "all" else self.order_id)
        if self.act == "pause" or (self.strategy and self.act in ("halt", "resume")):
            return self._pause()
        if self.act != "resolve":
            return SetHalt(self.halt) if self.act == "halt" else LiftHalt(self.halt)
        if not (self.order_id and self.outcome):
            raise ValueError("resolve needs order_id and outcome")
        return Resolve(self.order_id, self.outcome)

    def _pause(self) -> PauseStrategy | ResumeStrategy:
        if not self.strategy:
            raise ValueError("pause needs strategy")
        if self.act == "halt" or self.halt is not HaltKind.DRAIN:
            raise ValueError("a halt is for all strategies. For one, send pause or resume with no halt")
        return PauseStrategy(self.strategy) if self.act == "pause" else ResumeStrategy(self.strategy)

    def _exit(self) -> ExitPosition | TakeBackExit:
        if not self.position:
            raise ValueError(f'{self.act} needs position: an id, or "all"')
        position = None if self.position == "all" else self.position
        if self.act == "take_back":
            return TakeBackExit(position)
        if self.price is not None or self.cash:
            raise ValueError("an exit's terms are shares and min_price")
        if position is None and (self.shares or self.min_price):
            raise ValueError("shares and min_price are for one position")
        return ExitPosition(position, _micros(self.shares), _micros(self.min_price), self.id)

    def _order(self) -> PlaceOrder:
        if not (self.token_id and self.id):
            raise ValueError(f"{self.act} needs token_id, and an id of your own, by which a repeat of it is known")
        if self.act == "buy" and (self.shares is None) == (self.cash is None):
            raise ValueError("buy needs either shares or cash")
        if self.act == "sell" and self.cash:
            raise ValueError("a sale's size is in shares")
        if self.min_price or (price := _micros(self.price)) in (0, MICRO):
            raise ValueError("an order's limit is its price, which is above 0 and below 1")
        return PlaceOrder(
            side=Side(self.act.upper()),
            token_id=self.token_id,
            shares=_micros(self.shares),
            cash=_micros(self.cash),
            price=price,
            immediate=self.immediate,
            force_price=self.force_price,
            strategy=self.strategy,
            request_id=self.id,
        )


def _units(amount: int | None) -> float | None:
    return None if amount is None else amount / MICRO


def _micros(amount: float | None) -> int | None:
    return None if amount is None else parse_micros(amount)
