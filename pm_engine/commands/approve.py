"""Grants the token allowances that the engine needs, once the user has agreed to them."""

import os
from collections.abc import Callable
from pathlib import Path

import trio

from pm_engine.adapters.polymarket.approvals import Approval, missing_approvals
from pm_engine.adapters.polymarket.wallets import wallets_of
from pm_engine.app.wiring import build_sender, build_wallet, lacking_to_transact, open_network
from pm_engine.config.secrets import Secrets, read_secrets
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.config.wallet_choice import EOA_WARNING
from pm_engine.engine.errors import RefusedError, VenueError


def approve(config: Path, confirm: Callable[[str], bool]) -> int:
    file = read_settings(config)
    secrets = read_secrets(file, os.environ)
    identity = secrets.identity
    if (identity.wallet_type, identity.funder) not in wallets_of(identity.address):
        raise file.refusal("wallet.funder", "is not this key's wallet of that type. `pm-engine doctor` lists them")
    if not (missing := trio.run(_missing, file, secrets)):
        print(f"Wallet {identity.funder} has every approval that the engine needs.")
        return 0
    if lacking := lacking_to_transact(file, secrets):
        raise RefusedError(f"{lacking}.")
    print(f"For wallet {identity.funder}, without limit and until you revoke it:")
    print(*(f"  {approval.purpose} ({approval.spender})" for approval in missing), sep="\n")
    if identity.wallet_type == "eoa":
        print(f"Each is one transaction, paid in POL.\nWarning: {EOA_WARNING}")
    else:
        print("The relayer pays the gas.")
    if not confirm(f"Grant these {len(missing)} approvals?"):
        print("Nothing was granted.")
        return 1
    trio.run(_grant, file, secrets, missing)
    if left := trio.run(_missing, file, secrets):
        raise VenueError(f"{len(left)} approvals do not show on the chain yet. Run `pm-engine approve` again.")
    print("Granted.")
    return 0


async def _missing(file: SettingsFile, secrets: Secrets) -> list[Approval]:
    async with open_network() as network:
        return await missing_approvals(build_wallet(file, secrets, network).chain, secrets.identity.funder)


async def _grant(file: SettingsFile, secrets: Secrets, approvals: list[Approval]) -> None:
    async with open_network() as network:
        wallet = build_wallet(file, secrets, network)
        await wallet.session.set_clock()  # a deposit wallet's signature has a deadline
        sender = build_sender(file, secrets, wallet, network)
        if obstacle := await sender.obstacle(gas=0):
            raise RefusedError(f"{obstacle}.")
        await sender.send_and_wait([approval.call for approval in approvals])
        await wallet.venue_balance(None)  # which makes the venue look at the allowances again
