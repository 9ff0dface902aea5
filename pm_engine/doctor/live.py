"""The checks of live trading: the key, its wallet, and what the venue lets them do."""

import re
from collections.abc import Mapping
from functools import partial

import attrs
import trio

from pm_engine.adapters.polymarket.access import GEOBLOCK_RULES, is_close_only, read_region
from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.approvals import FOR_SPLITTING, FOR_TRADING, is_approved, missing_approvals
from pm_engine.adapters.polymarket.contracts import AUTO_REDEEMER, CHAIN_ID, CTF, POSITION_MANAGER
from pm_engine.adapters.polymarket.orders import CLOCK_TOLERANCE_SECONDS
from pm_engine.adapters.polymarket.wallets import wallets_of
from pm_engine.app.wiring import Network, build_relayer, build_sender, build_wallet
from pm_engine.config.loader import load_strategies
from pm_engine.config.secrets import RELAYER_ADDRESS, RELAYER_KEY, Secrets, load_secrets, read_private_key
from pm_engine.config.settings_file import SettingsFile
from pm_engine.config.wallet_choice import EOA_WARNING
from pm_engine.doctor.checklist import Checklist, Diagnosis
from pm_engine.engine.amounts import MICRO, dollars
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.formatting.display import counted

LARGEST_CALL_GAS = 800_000  # the most that others report, which is for a v1 neg-risk redemption
CHECK_THE_NODE = "Check rpc_url: it must be a Polygon node."
CHECK_THE_CREDENTIALS = "Fix the credentials first."


async def check_live(
    checklist: Checklist, file: SettingsFile, environment: Mapping[str, str], network: Network
) -> None:
    step = "key"
    try:
        checklist.add(step, Diagnosis("ok", f"it signs as {read_private_key(environment)[1]}"))
        step = "wallet"
        secrets = await load_secrets(file, environment, network.reads)
        live = _Live(file, network, secrets, build_wallet(file, secrets, network))
    except RefusedError as error:
        checklist.add(step, Diagnosis("FAIL", str(error)))
        await checklist.check("region", partial(_region, file, network), "Check geoblock_url and the network.")
        return
    await checklist.check("wallet", live.ownership, CHECK_THE_NODE)
    await checklist.check("clock", live.clock, "Check clob_url and the network.")
    await checklist.check("region", partial(_region, file, network), "Check geoblock_url and the network.")
    await checklist.check("credentials", live.credentials, "Unset the POLYMARKET_API_ variables, if they are set.")
    await checklist.check("account", live.account, CHECK_THE_CREDENTIALS)
    await checklist.check("user feed", live.user_feed, "Check user_ws_url and the credentials.")
    await checklist.check("balance", live.balance, CHECK_THE_CREDENTIALS)
    await checklist.check("allowances", live.allowances, CHECK_THE_NODE)
    await checklist.check("redeeming", live.transactions, CHECK_THE_NODE)


async def _region(file: SettingsFile, network: Network) -> Diagnosis:
    region = await read_region(network.reads, file.url("geoblock_url"))
    if not region.may_open_positions:
        return Diagnosis("FAIL", f"Polymarket takes no new positions from {region.country}. See {GEOBLOCK_RULES}")
    if region.blocked:
        rule = f"Polymarket restricts {region.country} on its website only, and not through its API"
        return Diagnosis("warn", f"{rule}. Check that this still holds: {GEOBLOCK_RULES}")
    return Diagnosis("ok", f"trading is open from {region.country}")


def _strategies_that_name(file: SettingsFile, intents: str) -> str:
    """Those whose own file makes one of these intents. One that a module of theirs makes is not seen."""
    try:
        specs = load_strategies(file)
    except RefusedError:  # the check of the settings has said why
        return ""
    return ", ".join(spec.name for spec in specs if re.search(rf"\b({intents})\(".encode(), spec.source or b""))


@attrs.frozen
class _Live:
    file: SettingsFile
    network: Network
    secrets: Secrets
    wallet: PolymarketWallet

    async def ownership(self) -> Diagnosis:
        identity = self.secrets.identity
        chain = self.wallet.chain
        owned = wallets_of(identity.address)
        if (identity.wallet_type, identity.funder) not in owned:
            if kinds := [kind for kind, address in owned if address == identity.funder]:
                return Diagnosis(
                    "FAIL", f'{identity.funder} is this key\'s {kinds[0]} wallet. Set type = "{kinds[0]}".'
                )
            choices = ", ".join(f"{kind} {address}" for kind, address in owned)
            return Diagnosis("FAIL", f"this key does not own {identity.funder}. Use its key, or one of: {choices}.")
        if int.from_bytes(await chain.ask("eth_chainId")) != CHAIN_ID:
            return Diagnosis("FAIL", "rpc_url is not Polygon. Point it at a Polygon node.")
        if identity.wallet_type != "eoa" and not await chain.has_code(identity.funder):
            return Diagnosis("FAIL", f"{identity.funder} is not deployed. Make a first deposit on polymarket.com.")
        if identity.wallet_type == "eoa":
            return Diagnosis("warn", f"eoa {identity.funder}. {EOA_WARNING}")
        return Diagnosis("ok", f"{identity.wallet_type} {identity.funder}")

    async def clock(self) -> Diagnosis:
        await self.wallet.session.set_clock()
        if abs(offset := self.wallet.session.clock_offset) < CLOCK_TOLERANCE_SECONDS:
            return Diagnosis("ok", f"within {CLOCK_TOLERANCE_SECONDS} s of the venue's")
        return Diagnosis("warn", f"it is {-offset:+.0f} s from the venue's. The engine makes up for it; turn on NTP.")

    async def credentials(self) -> Diagnosis:
        count = len(await self.wallet.open_orders())
        if self.secrets.credentials and self.file.settings.wallet.heartbeat:
            return Diagnosis(
                "warn",
                "they work, but when the engine stops, the heartbeat cancels every order of this API key, whoever "
                "placed it. Unset the POLYMARKET_API_ variables, and the engine derives a key of its own.",
            )
        return Diagnosis("ok", f"they work, and have {counted(count, 'open order')}")

    async def account(self) -> Diagnosis:
        if await is_close_only(self.wallet.session):
            return Diagnosis("FAIL", "it is close-only: it may sell, but not buy. Ask Polymarket's support.")
        return Diagnosis("ok", "it may open positions")

    async def user_feed(self) -> Diagnosis:
        async with self.wallet.listen() as socket:
            await socket.ping()
            await socket.receive()
            with trio.move_on_after(1):  # wrong credentials get no word, only the end of the connection
                while True:
                    await socket.receive()
        return Diagnosis("ok", "it answers")

    async def balance(self) -> Diagnosis:
        if (cash := await self.wallet.venue_balance(None)) < MICRO:
            return Diagnosis("FAIL", f"{dollars(cash)}. Deposit pUSD, or check that [wallet] names the funded wallet.")
        return Diagnosis("ok", dollars(cash))

    async def allowances(self) -> Diagnosis:
        missing = await missing_approvals(self.wallet.chain, self.secrets.identity.funder)
        if any(each in FOR_TRADING for each in missing):
            return Diagnosis("FAIL", f"{len(missing)} are missing. Run `pm-engine approve`.")
        if not missing:
            return Diagnosis("ok", "all are granted")
        lack = f"{len(missing)} of the {len(FOR_SPLITTING)} for splitting are missing"
        if splitters := _strategies_that_name(self.file, "Split"):
            return Diagnosis("FAIL", f"{lack}, and {splitters} may split. Run `pm-engine approve`.")
        return Diagnosis("warn", f"{lack}. If a strategy is to split, run `pm-engine approve`.")

    async def transactions(self) -> Diagnosis:
        funder = self.secrets.identity.funder
        sender = build_sender(self.file, self.secrets, self.wallet, self.network)
        if obstacle := await sender.obstacle(LARGEST_CALL_GAS):
            if users := _strategies_that_name(self.file, "Split|Merge|Convert"):
                return Diagnosis("FAIL", f"{users} may split, merge or convert, but {obstacle}.")
            ledgers = (CTF, POSITION_MANAGER)
            if all([await is_approved(self.wallet.chain, funder, each, AUTO_REDEEMER) for each in ledgers]):
                return Diagnosis("warn", f"winnings would wait for Polymarket's auto-redeem, as {obstacle}.")
            return Diagnosis("warn", f"winnings would wait, and nothing could be merged, as {obstacle}.")
        await sender.final_nonce()  # without which no transaction can be proved
        if relayer := build_relayer(self.file, self.secrets, self.network):
            try:
                taken = await relayer.takes_key()
            except VenueError as error:
                return Diagnosis("warn", f"the relayer key could not be checked ({error}). Check relayer_url.")
            if not taken:
                return Diagnosis("FAIL", f"the relayer refuses {RELAYER_KEY}. Check it, and {RELAYER_ADDRESS}.")
        return Diagnosis("ok", "the wallet can send transactions")
