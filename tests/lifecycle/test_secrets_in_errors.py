"""A strategy's exception is stored, shown and sent out, so it must not quote a secret."""

import pytest
import trio

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from tests.kit.settings import settings_control

STRATEGY = """
import os
import attrs
from pm_engine import Strategy

@attrs.define
class Careless(Strategy):
    city: str = "London"
    api_key: str = ""
    key_name: str = "on"  # too short to hide
    login: str = attrs.field(default="s3cret-login", repr=False)

    def on_market(self, ctx):
        pass

    def {hook}(self, given):
        if not self.api_key:
            return []
        signer = os.environ["POLYMARKET_PRIVATE_KEY"].removeprefix("0x")
        raise ValueError(self.city, self.api_key, self.login, os.environ["ODDS_TOKEN"], signer, os.environ["PWD"])
"""
SHOWN = r"ValueError: ('London', '***', '***', '***\n', '***', '/usr')"


def write_settings(rig, api_key):
    venue = "\n".join(f'{key} = "{url}"' for key, url in rig.settings["venue"].items())
    path = rig.folder / "pm-engine.toml"
    path.write_text(f'[venue]\n{venue}\n[[strategy]]\nuse = "careless.py"\nparams = {{ api_key = "{api_key}" }}\n')
    return read_settings(path)


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize("hook", ["select", "on_tick"])
async def test_an_exception_quotes_no_secret_parameter_or_variable(autojump_clock, rig, monkeypatch, hook, reloaded):
    monkeypatch.setenv("ODDS_TOKEN", "/s3cret-token\n")
    monkeypatch.setenv("POLYMARKET_PRIVATE_KEY", "0x" + "5ec0" * 16)
    monkeypatch.setenv("PWD", "/usr")
    (rig.folder / "careless.py").write_text(STRATEGY.format(hook=hook))
    file = write_settings(rig, "" if reloaded else "s3cret-key")

    async with rig.engine(specs=load_strategies(file)):
        await trio.sleep(2)
        if reloaded:
            write_settings(rig, "s3cret-key")
            await settings_control(rig, file).reload("ada")
            await trio.sleep(2)

    (text,) = rig.query("select json_extract(body, '$.text') from outbox where body like '%ValueError%'")
    assert SHOWN in text
