"""What each kind of wallet logs when it uses a nonce, and what it does when a call fails.

An EOA logs nothing, and spends its nonce whatever happens. A deposit wallet logs `BatchExecuted`, and a Safe
`ExecutionSuccess`. If a call fails, either reverts, which leaves its nonce free. The relay hub keeps a proxy's nonce
and never reverts: it spends the nonce and logs `TransactionRelayed` with the calls' status.

A deposit wallet or a Safe that catches the failure spends the nonce in a transaction that succeeds.
"""

import attrs

from pm_engine.adapters.sim.chain.contracts import PROXY_FACTORY, RELAY, RELAY_HUB
from pm_engine.adapters.sim.chain.evm import from_hex, text_hash
from pm_engine.adapters.sim.chain.logs import Log, event_log
from pm_engine.adapters.sim.chain.transaction import PROXY_CALL, Transaction

PROXY_SELECTOR = text_hash(PROXY_CALL)[:4].ljust(32, b"\0")
RELAYED_CALL_FAILED = 1
WRONG_NONCE = 2  # the relay hub's reason


@attrs.frozen
class Outcome:
    """What a mined transaction leaves, apart from the effects of its calls."""

    succeeds: bool
    spends_nonce: bool
    logs: list[Log] = attrs.Factory(list)


REVERTED = Outcome(succeeds=False, spends_nonce=False)


def after_success(transaction: Transaction, nonce: int) -> Outcome:
    match transaction.wallet_type:
        case "eoa":
            logs = []
        case "deposit":
            logs = [event_log(transaction.wallet, "BatchExecuted(uint256)", (nonce,))]
        case "safe":
            logs = [_safe_log("ExecutionSuccess", transaction)]
        case "proxy":
            logs = [_relayed_log(transaction, 0)]
    return Outcome(succeeds=True, spends_nonce=True, logs=logs)


def after_failure(transaction: Transaction, *, caught: bool) -> Outcome:
    match transaction.wallet_type:
        case "eoa":
            return Outcome(succeeds=False, spends_nonce=True)
        case "proxy":
            return Outcome(succeeds=True, spends_nonce=True, logs=[_relayed_log(transaction, RELAYED_CALL_FAILED)])
        case "safe" if caught:
            return Outcome(succeeds=True, spends_nonce=True, logs=[_safe_log("ExecutionFailure", transaction)])
        case "deposit" if caught:
            return Outcome(succeeds=True, spends_nonce=True)
    return REVERTED


def after_wrong_nonce(transaction: Transaction) -> Outcome:
    if transaction.wallet_type != "proxy":
        return REVERTED
    event = "CanRelayFailed(address,address,address,bytes4,uint256)"
    log = event_log(RELAY_HUB, event, (RELAY, transaction.signer, PROXY_FACTORY), PROXY_SELECTOR, WRONG_NONCE)
    return Outcome(succeeds=True, spends_nonce=False, logs=[log])


def _safe_log(name: str, transaction: Transaction) -> Log:
    safe_hash = transaction.safe_hash or from_hex(transaction.hash)[::-1]  # made up, where nothing was signed
    return event_log(transaction.wallet, f"{name}(bytes32,uint256)", (), safe_hash, 0)


def _relayed_log(transaction: Transaction, status: int) -> Log:
    event = "TransactionRelayed(address,address,address,bytes4,uint8,uint256)"
    return event_log(RELAY_HUB, event, (RELAY, transaction.signer, PROXY_FACTORY), PROXY_SELECTOR, status, 0)
