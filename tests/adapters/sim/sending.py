"""Signs and sends a wallet's transactions step by step, so that a test can repeat or hold back any of them."""

from eth_account import Account
from eth_utils import to_checksum_address
from polymarket._internal.actions.relayer import gasless
from polymarket._internal.actions.relayer.calls import encode_proxy_call
from polymarket._internal.actions.relayer.signing.deposit_wallet import sign_deposit_wallet_batch
from polymarket._internal.actions.relayer.signing.proxy import build_proxy_transaction_hash, sign_proxy_message
from polymarket._internal.actions.relayer.signing.safe import sign_safe_transaction
from polymarket.calls import TransactionCall

from pm_engine.sim import wallets_of
from tests.adapters.sim.node import CONFIG, read, rpc
from tests.adapters.sim.trading import KEY

ACCOUNT = Account.from_key(KEY)
RELAYED = {"deposit": "WALLET", "safe": "SAFE", "proxy": "PROXY"}
WALLET_TYPES = ["eoa", *RELAYED]
HEADERS = {"RELAYER_API_KEY": "any", "RELAYER_API_KEY_ADDRESS": ACCOUNT.address}


class Sender:
    def __init__(self, me, wallet_type):
        self.me = me
        self.type = wallet_type
        self.wallet = me.world.wallet(getattr(wallets_of(ACCOUNT.address), wallet_type))

    def sign(self, call, nonce, *, gwei=100, gas=2_000_000, life=600):
        to, data = call
        calls = [TransactionCall(to, data)]
        who = {"signer_address": ACCOUNT.address, "metadata": ""}
        if self.type == "eoa":
            fields = {"to": to_checksum_address(to), "data": data, "gas": gas, "gasPrice": gwei * 10**9}
            return "0x" + ACCOUNT.sign_transaction(fields | {"nonce": nonce, "chainId": 137}).raw_transaction.hex()
        wallet = to_checksum_address(self.wallet.address)
        if self.type == "deposit":
            batch = {"wallet": wallet, "calls": calls, "nonce": str(nonce)}
            batch["deadline"] = str(int(self.me.world.now) + life)
            signature = sign_deposit_wallet_batch(ACCOUNT, chain_id=137, **batch)
            factory = CONFIG.wallet_derivation.deposit_wallet_factory
            return gasless.build_deposit_wallet_payload(
                deposit_wallet_factory=factory, signature=signature, **batch, **who
            )
        if self.type == "safe":
            terms = {"data": data, "value": 0, "operation": 0, "nonce": str(nonce)}
            signature = sign_safe_transaction(ACCOUNT, safe_address=wallet, to=to, chain_id=137, **terms)
            return gasless.build_safe_payload(wallet=wallet, target=to, signature=signature, **terms, **who)
        factory = CONFIG.wallet_derivation.proxy_factory
        terms = {"data": encode_proxy_call(calls), "gas_limit": str(gas), "nonce": str(nonce)}
        terms |= {"relay": ACCOUNT.address, "relay_hub": CONFIG.relay_hub}
        digest = build_proxy_transaction_hash(
            from_address=ACCOUNT.address, to=factory, relayer_fee="0", gas_price="0", **terms
        )
        signature = sign_proxy_message(ACCOUNT, digest)
        return gasless.build_proxy_payload(proxy_factory=factory, wallet=wallet, signature=signature, **terms, **who)

    async def send(self, signed):
        """The transaction's hash, or the text of the refusal."""
        if self.type == "eoa":
            return await rpc(self.me, "eth_sendRawTransaction", signed)
        reply = (await self.me.http.post("/relayer/submit", json=signed, headers=HEADERS)).json()
        if "error" in reply:
            return reply["error"]
        (row,) = await self.me.read("/relayer/transaction", id=reply["transactionID"])
        return row["transactionHash"]

    async def receipt(self, transaction_hash):
        return await rpc(self.me, "eth_getTransactionReceipt", transaction_hash)

    async def nonce_on_chain(self):
        if self.type == "eoa":
            return int(await rpc(self.me, "eth_getTransactionCount", self.wallet.address, "latest"), 16)
        if self.type == "proxy":
            return await read(self.me, CONFIG.relay_hub, "uint256", "getNonce(address)", ACCOUNT.address)
        return await read(self.me, self.wallet.address, "uint256", "nonce()")

    async def nonce_at_relayer(self):
        return int((await self.me.read("/relayer/nonce", address=ACCOUNT.address, type=RELAYED[self.type]))["nonce"])
