"""The relayer, which sends transactions for proxies, Safes and deposit wallets and pays their gas."""

from collections import Counter
from typing import cast

from adapters.sim.chain.contracts import wallets_of
from adapters.sim.chain.evm import RevertError, checksummed
from adapters.sim.chain.relayed import Action, Deployment, FromDepositWallet
from adapters.sim.chain.state import Chain
from adapters.sim.rest import RefusalError, Request, Routes
from adapters.sim.timeline import Timeline
from adapters.sim.wire import Json, digest, made_up_uuid

RELAY = "0x" + digest("relay")[:40]


class Relayer:
    def __init__(self, chain: Chain, timeline: Timeline) -> None:
        self._chain = chain
        self._timeline = timeline
        self._nonces: Counter[tuple[str, object]] = Counter()  # by signer and kind of wallet
        self._transactions: dict[str, Json] = {}
        self.routes: Routes = {
            "GET /relayer/deployed": self._deployed,
            "GET /relayer/relay-payload": self._next_nonce,
            "GET /relayer/v1/account/transactions/params": self._next_nonce,
            "GET /relayer/v1/account/transactions/*": self._transaction,
            "POST /relayer/submit": self._submit,
        }

    def _deployed(self, request: Request) -> Json:
        exists = self._chain.has_deposit_wallet_at if request.parameter("type") == "WALLET" else self._chain.has_code
        return {"deployed": exists(request.parameter("address").lower())}

    def _next_nonce(self, request: Request) -> Json:
        nonce = self._nonces[request.parameter("address").lower(), request.parameter("type")]
        return {"address": checksummed(RELAY), "nonce": str(nonce)}

    def _transaction(self, request: Request) -> Json:
        if request.last_segment not in self._transactions:
            raise RefusalError("transaction not found", 404)
        return self._transactions[request.last_segment]

    def _submit(self, request: Request) -> Json:
        if not (request.headers.get("relayer_api_key") or request.headers.get("poly_builder_api_key")):
            raise RefusalError("invalid authorization", 401)
        submission = request.decode(cast(type[Action | Deployment], Action | Deployment))
        outcome = {"state": "STATE_CONFIRMED"}
        if isinstance(submission, Deployment):
            self._chain[wallets_of(submission.sender).deposit].deployed = True
        else:
            self._accept(submission)
            try:
                self._chain.execute(submission.wallet, submission.calls())
            except RevertError as error:
                outcome = {"state": "STATE_FAILED", "error_msg": f"execution reverted: {error}"}
        transaction_id = made_up_uuid("relayed", len(self._transactions))
        ids = {"transaction_id": transaction_id, "transaction_hash": "0x" + digest(transaction_id)}
        self._transactions[transaction_id] = ids | outcome
        return {"transactionID": transaction_id, "transactionHash": "", "state": "STATE_NEW"}

    def _accept(self, action: Action) -> None:
        if not action.is_authentic():
            raise RefusalError("invalid signature")
        if not self._chain[action.wallet].deployed:
            raise RefusalError("wallet is not deployed")
        if isinstance(action, FromDepositWallet) and int(action.batch.deadline) < self._timeline.now:
            raise RefusalError("deadline has passed")
        sequence = action.sender.lower(), action.__struct_config__.tag
        if int(action.nonce) != self._nonces[sequence]:
            raise RefusalError(f"batch nonce {action.nonce} does not match on-chain nonce {self._nonces[sequence]}")
        self._nonces[sequence] += 1
