"""The relayer, which sends transactions for proxies, Safes and deposit wallets and pays their gas."""

from collections.abc import Callable
from typing import cast

import attrs

from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.contracts import ADAPTERS, LEDGERS, PUSD, RELAY, ROUTER, USDCE, wallets_of
from pm_engine.adapters.sim.chain.evm import RevertError, checksummed, is_address
from pm_engine.adapters.sim.chain.miner import Miner
from pm_engine.adapters.sim.chain.relayed import Action, Deployment, FromDepositWallet, FromOlderWallet
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import RefusalError, Request, Routes
from pm_engine.adapters.sim.rows import iso
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json, digest, made_up_uuid

DAY_SECONDS = 86_400
LEAST_DEADLINE_SECONDS = 10
RECENT_TRANSACTIONS = 100
KEY_MADE_AT = "2026-01-01T00:00:00Z"
PERMITTED_TARGETS = frozenset((PUSD, USDCE, ROUTER, *LEDGERS, *ADAPTERS))
SIGNATURE_TYPES = {"PROXY": 1, "SAFE": 2, "WALLET": 3}
STATES = {
    "pending": "STATE_EXECUTED",
    "dropped": "STATE_EXECUTED",  # the relayer cannot tell the two apart
    "confirmed": "STATE_CONFIRMED",
    "reverted": "STATE_FAILED",
    "replaced": "STATE_INVALID",
}


@attrs.frozen
class Relayed:
    id: str
    key: str
    submission: Action | Deployment
    transaction: Transaction
    at: float

    def row(self) -> Json:
        submission = self.submission
        return {
            "transactionID": self.id,
            "transactionHash": self.transaction.hash,
            "from": submission.sender.lower(),
            "to": submission.to.lower(),
            "proxyAddress": self.transaction.wallet,
            "data": submission.data if isinstance(submission, FromOlderWallet) else "",
            "nonce": "" if isinstance(submission, Deployment) else submission.nonce,
            "value": "",
            "signature": "" if isinstance(submission, Deployment) else submission.signature,
            "state": STATES[self.transaction.status],
            "type": submission.__struct_config__.tag,
            "owner": submission.sender.lower(),
            "metadata": submission.metadata,
            "createdAt": iso(self.at),
            "updatedAt": iso(self.transaction.mined_at or self.at),
        }


class Relayer:
    def __init__(self, chain: Chain, blocks: Blocks, miner: Miner, timeline: Timeline, faults: Faults) -> None:
        self.keys: set[str] | None = None  # the relayer and builder keys that it takes, or None for any
        self.submits = 0
        self._faults = faults
        self._chain = chain
        self._blocks = blocks
        self._miner = miner
        self._timeline = timeline
        self._relayed: dict[str, Relayed] = {}
        routes: Routes = {
            "GET /relayer/deployed": self._deployed,
            "GET /relayer/nonce": lambda request: {"nonce": self._next_nonce(request)["nonce"]},
            "GET /relayer/relay-payload": self._next_nonce,
            "GET /relayer/v1/account/transactions/params": self._next_nonce,
            "GET /relayer/v1/account/transactions/*": self._status,
            "GET /relayer/transaction": self._transaction,
            "GET /relayer/transactions": self._transactions,
            "GET /relayer/relayer/api/keys": self._api_keys,
            "POST /relayer/submit": self._submit,
        }
        self.routes: Routes = {route: self._while_up(handler) for route, handler in routes.items()}

    def _while_up(self, handler: Callable[[Request], object]) -> Callable[[Request], object]:
        def answer(request: Request) -> object:
            if self._faults.relayer_down:
                raise RefusalError("service unavailable", 503)
            return handler(request)

        return answer

    def _deployed(self, request: Request) -> Json:
        return {"deployed": self._chain.has_code(_address(request))}

    def _next_nonce(self, request: Request) -> Json:
        """The nonce on the chain. It does not count transactions that wait."""
        signer = _address(request)
        if (signature_type := SIGNATURE_TYPES.get(request.parameter("type"))) is None:
            raise RefusalError("invalid type")
        block = self._blocks.height_at(self._timeline.now - self._faults.relayer_nonce_lag)
        nonce = self._chain[self._chain.wallet_for(signer, signature_type)].nonce_at(block)
        return {"address": checksummed(RELAY), "nonce": str(nonce)}

    def _status(self, request: Request) -> Json:
        transaction = self._find(request.last_segment).transaction
        ids = {"transaction_id": request.last_segment, "transaction_hash": transaction.hash}
        error = {"error_msg": f"execution reverted: {transaction.error}"} if transaction.error else {}
        return ids | {"state": STATES[transaction.status]} | error

    def _transaction(self, request: Request) -> list[Json]:
        if not (transaction_id := request.parameter("id")):
            raise RefusalError("invalid id")
        return [self._find(transaction_id).row()]

    def _transactions(self, request: Request) -> list[Json]:
        key = self._authenticate(request)
        own = [each for each in reversed(self._relayed.values()) if each.key == key]
        return [each.row() for each in own[:RECENT_TRANSACTIONS]]

    def _find(self, transaction_id: str) -> Relayed:
        if transaction_id not in self._relayed:
            raise RefusalError("transaction not found", 404)
        return self._relayed[transaction_id]

    def _api_keys(self, request: Request) -> list[Json]:
        key = self._authenticate(request)
        if key != request.headers.get("relayer_api_key"):  # a builder key
            raise RefusalError("not allowed", 403)
        address = request.headers["relayer_api_key_address"]
        return [{"apiKey": key, "address": address, "createdAt": KEY_MADE_AT, "updatedAt": KEY_MADE_AT}]

    def _authenticate(self, request: Request) -> str:
        """A relayer key counts only together with its owner's address."""
        key = request.headers.get("poly_builder_api_key")
        if is_address(request.headers.get("relayer_api_key_address", "")):
            key = request.headers.get("relayer_api_key")
        if not key or (self.keys is not None and key not in self.keys):
            raise RefusalError("invalid authorization", 401)
        return key

    def _spend_quota(self) -> None:
        if self._faults.relayer_quota is None:
            return
        if self._faults.relayer_quota <= 0:
            seconds = DAY_SECONDS - int(self._timeline.now) % DAY_SECONDS
            raise RefusalError(f"quota exceeded: 0 units remaining, resets in {seconds} seconds", 429)
        self._faults.relayer_quota -= 1

    def _submit(self, request: Request) -> Json:
        """Each accepted submit gets its own id and hash, even if it repeats another byte for byte."""
        self.submits += 1
        key = self._authenticate(request)
        self._spend_quota()
        submission = request.decode(cast(type[Action | Deployment], Action | Deployment))
        signer = submission.sender.lower()
        self._chain.meet(signer)
        transaction_id = made_up_uuid("relayed", len(self._relayed))
        transaction_hash = "0x" + digest(transaction_id)
        if isinstance(submission, Deployment):
            wallet = wallets_of(signer).deposit
            self._chain[wallet].deployed = True
            transaction = Transaction(transaction_hash, wallet, "deposit", signer, list, status="confirmed")
        else:
            self._check(submission)
            transaction = submission.transaction(transaction_hash)
            self._miner.submit(transaction)
        self._relayed[transaction_id] = Relayed(transaction_id, key, submission, transaction, self._timeline.now)
        return {"transactionID": transaction_id, "transactionHash": "", "state": "STATE_NEW"}

    def _check(self, action: Action) -> None:
        if not action.is_authentic():
            raise RefusalError("invalid signature")
        if not self._chain[action.wallet].deployed:
            raise RefusalError("wallet is not deployed")
        self._check_targets(action)
        if isinstance(action, FromDepositWallet):
            seconds_left = int(action.batch.deadline) - self._timeline.now
            if seconds_left < LEAST_DEADLINE_SECONDS:
                raise RefusalError("deadline has passed" if seconds_left < 0 else "deadline too soon")
        if not self._faults.relayer_checks_nonces:
            return
        if isinstance(action, FromDepositWallet) and self._miner.pending(action.wallet):
            raise RefusalError("wallet busy: active action exists")
        nonce = self._chain[action.wallet].nonce
        if not nonce <= int(action.nonce) <= self._miner.next_nonce(action.wallet):
            raise RefusalError(f"batch nonce {action.nonce} does not match on-chain nonce {nonce}")

    def _check_targets(self, action: Action) -> None:
        try:
            batch = action.calls()
        except RevertError:
            return  # it fails on the chain
        permitted = PERMITTED_TARGETS - set(map(str.lower, self._faults.blocked_targets))
        for index, call in enumerate(batch):
            if call.to not in permitted:
                target = checksummed(call.to)
                raise RefusalError(f"call blocked: call[{index}] blocked: calls to {target} are not permitted")


def _address(request: Request) -> str:
    if not is_address(address := request.parameter("address")):
        raise RefusalError("invalid address")
    return address.lower()
