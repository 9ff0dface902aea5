"""The JSON of an operator's request, which the API and its client share."""

from typing import Annotated, Literal, Self

import msgspec

from pm_engine.engine.amounts import MICRO, parse_micros
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import Adopt, ExitPosition, Instruction, LiftHalt, Redeem, Resolve, SetHalt

CONFIRM_FIRST = 428  # the status that answers a resolve which is not yet confirmed
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]


class ActRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    act: Literal["halt", "resume", "resolve", "redeem", "exit", "adopt"]
    who: Name
    halt: HaltKind = HaltKind.DRAIN
    order_id: Annotated[str, msgspec.Meta(pattern=r"^(0x[0-9a-fA-F]{6,64}|op-[0-9a-f]{16})\Z")] | None = None
    outcome: Literal["gone", "live"] | None = None
    with_outside: bool = False
    write_off: bool = False
    position: Name | None = None
    strategy: Name | None = None
    price: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    confirm: str = ""

    @classmethod
    def of(cls, instruction: Instruction | Adopt, who: str) -> Self:
        if isinstance(instruction, Adopt):
            return cls(
                "adopt",
                who,
                position=instruction.token_id or "all",
                strategy=instruction.strategy,
                price=None if instruction.price is None else instruction.price / MICRO,
                confirm=instruction.agreed,
            )
        if isinstance(instruction, Redeem):
            return cls("redeem", who, with_outside=instruction.with_outside, write_off=instruction.write_off)
        if isinstance(instruction, ExitPosition):
            return cls("exit", who, position=instruction.position or "all")
        if isinstance(instruction, Resolve):
            return cls("resolve", who, order_id=instruction.order_id, outcome=instruction.outcome)
        return cls("halt" if isinstance(instruction, SetHalt) else "resume", who, instruction.kind)

    def instruction(self) -> Instruction | Adopt:
        if self.act == "adopt":
            if not self.position:
                raise ValueError('adopt needs position: a token id, or "all"')
            if self.position == "all" and self.price is not None:
                raise ValueError("a price is for one position")
            price = None if self.price is None else parse_micros(self.price)
            return Adopt(None if self.position == "all" else self.position, self.strategy, price, self.confirm)
        if self.act == "redeem":
            return Redeem(self.with_outside, self.write_off)
        if self.act == "exit":
            if not self.position:
                raise ValueError('exit needs position: an id, or "all"')
            return ExitPosition(None if self.position == "all" else self.position)
        if self.act != "resolve":
            return SetHalt(self.halt) if self.act == "halt" else LiftHalt(self.halt)
        if not (self.order_id and self.outcome):
            raise ValueError("resolve needs order_id and outcome")
        return Resolve(self.order_id, self.outcome)
