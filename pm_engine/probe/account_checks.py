"""The checks that need a private key. They only read, under an API key that the probe has to itself."""

from collections.abc import Mapping

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.sending.sender import Sender
from pm_engine.adapters.polymarket.session import KEY_NONCE, Session
from pm_engine.adapters.polymarket.wallets import wallets_of
from pm_engine.app.wiring import build_wallet
from pm_engine.config.secrets import Secrets, load_secrets
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.reports import Report, VenueNotice
from pm_engine.formatting.display import counted
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import ProbeFinding, confirmed, contradicted, not_seen
from pm_engine.probe.listening import receive_for
from pm_engine.probe.recording import RecordingHttp, decode

# Under the engine's own API key, the probe's order would reach a running engine's feed and heartbeat.
PROBE_KEY_NONCE = KEY_NONCE + 1
WALLET_DEADLINE_SECONDS = 20
USER_CHANNEL_SECONDS = 3  # wrong credentials get no word, only the end of the connection
TRADES_OF_SECONDS = 3600
CASH_TOLERANCE = 0.1  # of the balance, as a running engine may trade between the two reads
DUST_SHARES = 0.1


class _Position(msgspec.Struct):
    current_size: float


class _Positions(msgspec.Struct):
    data: list[_Position]


@attrs.frozen
class ProbeAccount:
    wallet: PolymarketWallet
    http: RecordingHttp  # that the wallet reads through

    @property
    def session(self) -> Session:
        return self.wallet.session


async def check_account(probe: Probe, environment: Mapping[str, str]) -> ProbeAccount | None:
    """Returns the account if its API key works."""
    if not (account := await _open_account(probe, environment)):
        return None
    signed_in = False
    with probe.checking("api-keys", "clob_url", account.http):
        probe.note(await _judge_api_key(probe, account))
        signed_in = True
    if not signed_in:
        return None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_check_user_channel, probe, account)
        await _check_reads(probe, account)
        await _check_positions(probe, account)
        await _check_nonce(probe, account)
    return account


async def _open_account(probe: Probe, environment: Mapping[str, str]) -> ProbeAccount | None:
    http = probe.recorder(public=False)
    try:
        with trio.fail_after(WALLET_DEADLINE_SECONDS):
            secrets = await load_secrets(probe.file, environment, probe.network.reads)
        wallet = build_wallet(probe.file, secrets, attrs.evolve(probe.network, reads=http))
    except (RefusedError, trio.TooSlowError) as error:
        cause = str(error) or f"Its wallet was not found within {WALLET_DEADLINE_SECONDS} s. Set wallet.funder."
        probe.note_problem("key", f"The key was not used. {cause}")
        return None
    probe.private_texts.update(_private_texts(secrets))
    wallet.session = _new_session(probe, wallet, http)
    return ProbeAccount(wallet, http)


def _private_texts(secrets: Secrets) -> list[str]:
    identity = secrets.identity
    texts = [identity.reveal(), identity.funder, *(wallet.address for wallet in wallets_of(identity.address))]
    if secrets.credentials:
        texts += msgspec.structs.astuple(secrets.credentials)
    return texts


def _new_session(probe: Probe, wallet: PolymarketWallet, http: RecordingHttp) -> Session:
    return Session(http, wallet.session.url, wallet.session.identity, None, probe.network.now, nonce=PROBE_KEY_NONCE)


async def _judge_api_key(probe: Probe, account: ProbeAccount) -> ProbeFinding:
    name = "api-keys"
    http = account.http
    first = await account.session.credentials()
    probe.private_texts.update(msgspec.structs.astuple(first))
    created = http.last.method == "POST"
    second = await _new_session(probe, account.wallet, http).credentials()
    probe.private_texts.update(msgspec.structs.astuple(second))
    if http.last.method == "POST":
        return contradicted(name, "A key that exists could not be derived, and was created again.")
    if second != first:
        return contradicted(name, "Deriving the key again gave another.")
    if created:
        return confirmed(name, "The probe had no key yet. It was created, and then derived.")
    return confirmed(name, "The probe's key was derived twice, and was the same.")


async def _check_reads(probe: Probe, account: ProbeAccount) -> None:
    name = "account-reads"
    wallet = account.wallet
    on_chain = None
    with probe.checking("chain-reads", "rpc_url", account.http):
        on_chain = await wallet.chain.cash(wallet.session.identity.funder)
    with probe.checking(name, "clob_url", account.http):
        cash = await wallet.venue_balance(None)
        probe.note(confirmed("clock-tolerance", "It was accepted. The probe tried no other time."))
        orders = await wallet.open_orders()
        trades = await wallet.trades(probe.network.now() + wallet.clock_offset - TRADES_OF_SECONDS, ())
        # The amounts stay out of the report, which may be shared.
        if notices := [report for report in trades if isinstance(report, VenueNotice)]:
            probe.note(contradicted(name, notices[0].text))
        elif on_chain is not None and abs(cash - on_chain) > max(CASH_TOLERANCE * on_chain, MICRO):
            probe.note(
                contradicted(name, f"The CLOB shows far {'more' if cash > on_chain else 'less'} cash than the chain.")
            )
        else:
            checked = "" if on_chain is None else ", which agrees with the chain"
            listed = f"{counted(len(orders), 'open order')}, {'some' if trades else 'no'} recent trades"
            probe.note(confirmed(name, f"The probe's key saw {listed}, and the cash{checked}."))


async def _check_positions(probe: Probe, account: ProbeAccount) -> None:
    name = "position-dust"
    with probe.checking("data-api", "data_url", account.http):
        await account.wallet.data_api.holdings(account.session.identity.funder)
        positions = decode(account.http.last.body, _Positions) or _Positions([])
        if dust := [row for row in positions.data if 0 < row.current_size < DUST_SHARES]:
            probe.note(confirmed(name, f"It lists {counted(len(dust), 'such holding')}."))
        else:
            probe.note(not_seen(name, "It lists none, but the wallet may hold none."))


async def _check_nonce(probe: Probe, account: ProbeAccount) -> None:
    name = "wallet-nonce"
    identity = account.session.identity
    with probe.checking(name, "rpc_url", account.http):
        if identity.wallet_type != "eoa" and not await account.wallet.chain.has_code(identity.funder):
            probe.note(not_seen(name, "The wallet is not deployed."))
            return
        await Sender(account.wallet, None, "").final_nonce()
        probe.note(confirmed(name, f"The node gave it for this {identity.wallet_type} wallet."))


async def _check_user_channel(probe: Probe, account: ProbeAccount) -> None:
    name = "user-channel"
    reads: list[list[Report]] = []
    with probe.checking(name, "user_ws_url"):
        async with account.wallet.listen() as channel:

            async def receive() -> None:
                reads.append(list(await channel.receive()))

            try:
                await receive_for(USER_CHANNEL_SECONDS, receive, channel.ping)
            except VenueError as error:
                probe.note(contradicted(name, account.session.scrub(f"It hung up on the API key ({error}).")))
                return
        if notices := [report for reports in reads for report in reports if isinstance(report, VenueNotice)]:
            probe.note(unread_user_frame(notices[0]))
        elif reads:
            probe.note(confirmed(name, "It answered a ping, and stayed open."))
        else:
            probe.note_failure(name, "user_ws_url", f"no answer to a ping within {USER_CHANNEL_SECONDS} s")


def unread_user_frame(notice: VenueNotice) -> ProbeFinding:
    consequence = "The engine alerts at each such frame, and learns what it said by polling."
    return contradicted("user-channel", notice.text, matters=False, consequence=consequence)
