"""The settings that the dashboard may edit. An edit names one of these by its id, and so can reach no other key."""

from collections.abc import Iterator, Sequence

import attrs

from pm_engine.adapters.operator.settings_wire import Setting
from pm_engine.config.parameters import Parameter, parameters_of
from pm_engine.config.settings import PAPER_LIMITS, Settings
from pm_engine.config.toml_edit import KeyPath, text_of
from pm_engine.engine.strategy import StrategySpec

LIMITS = {
    "max_order": "The most for one buy, before its fee",
    "max_market": "The most at stake in one market",
    "max_total": "The most at stake in all",
    "max_loss": "The loss, open positions included, that sets the kill switch",
    "max_drawdown": "The fall of equity from its peak that sets Drain. By default it is max_loss",
    "max_daily_loss": "The loss since midnight UTC that sets Drain until the next midnight",
}
BUDGET = "The most that this strategy may have at stake"


@attrs.frozen
class Editable:
    key_path: KeyPath
    strategy: str | None
    parameter: Parameter
    is_limit: bool

    @property
    def name(self) -> str:
        return ".".join(self.parameter.path)

    @property
    def id(self) -> str:
        """Such as max_order, dip/budget or dip/params/limit."""
        return "/".join([self.strategy, *map(str, self.key_path[2:])]) if self.strategy else self.name

    @property
    def label(self) -> str:
        return f"{self.strategy}'s {self.name}" if self.strategy else self.name

    def describe(self, value: object) -> str:
        """A value of this setting, in words. None stands for one that the file does not set."""
        if value is not None:
            return text_of(value)
        return "none" if self.parameter.default is None else f"the default of {text_of(self.parameter.default)}"

    def is_lowered_to(self, value: object) -> bool:
        """Whether this is a limit, and that number would be no more than it is now."""
        if not (self.is_limit and isinstance(value, int | float)):
            return False
        present = self.parameter.value or self.parameter.default
        return not isinstance(present, int | float) or value <= present

    def shown(self, *, trusted: bool) -> Setting:
        """A short secret cannot be told from other text, so only a request that could edit free text is shown any."""
        parameter = self.parameter
        secret = parameter.is_secret or (parameter.has_free_text and not trusted)
        value, default = (
            None if secret or each is None else text_of(each) for each in (parameter.value, parameter.default)
        )
        return Setting(
            id=self.id,
            strategy=self.strategy,
            name=self.name,
            is_limit=self.is_limit,
            meaning=parameter.meaning,
            value=value,
            default=default,
            choices=[] if secret else list(map(text_of, parameter.choices)),
            secret=secret,
        )


def editable_in(settings: Settings, specs: Sequence[StrategySpec]) -> dict[str, Editable]:
    """By id."""
    return {each.id: each for each in (*_limits(settings), *_of_strategies(settings, specs))}


def _limits(settings: Settings) -> Iterator[Editable]:
    defaults: dict[str, float] = {} if settings.mode == "live" else dict(PAPER_LIMITS)
    defaults["max_drawdown"] = settings.risk.max_loss or PAPER_LIMITS["max_loss"]
    for name, meaning in LIMITS.items():
        limit = Parameter(path=(name,), meaning=meaning, value=getattr(settings.risk, name), default=defaults.get(name))
        yield Editable(("risk", name), None, limit, is_limit=True)


def _of_strategies(settings: Settings, specs: Sequence[StrategySpec]) -> Iterator[Editable]:
    for index, (table, spec) in enumerate(zip(settings.strategy, specs, strict=False)):
        budget = Parameter(path=("budget",), meaning=BUDGET, value=table.budget)
        yield Editable(("strategy", index, "budget"), spec.name, budget, is_limit=True)
        for parameter in parameters_of(spec.strategy_class, table.params):
            yield Editable(("strategy", index, "params", *parameter.path), spec.name, parameter, is_limit=False)
