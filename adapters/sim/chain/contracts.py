"""Polymarket's contracts on Polygon, and the wallets that their factories make for a signer."""

from functools import lru_cache
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.evm import from_hex, keccak, to_hex, words
from pm_engine.adapters.sim.wire import digest

PUSD = "0xc011a7e12a19f7b1f670d46f03b03f3342e82dfb"
USDCE = "0x2791bca1f2de4661ed88a30c99a7a9449aa84174"  # the collateral behind v1 shares
WRAPPED_COLLATERAL = "0x3a3bd7bb9528e159577f7c2e685cc81a765002e2"  # and that behind v1 neg-risk shares
CTF = "0x4d97dcd97ec945f40cf65f87097ace5ea0476045"
POSITION_MANAGER = "0x006f54f7f9a22e0000cc2ab60031000000ae9fef"
LEDGERS = (CTF, POSITION_MANAGER)

EXCHANGE = "0xe111180000d2663c0091e4f400237545b87b996b"
NEG_RISK_EXCHANGE = "0xe2222d279d744050d28e00520010520000310f59"
EXCHANGE_V3 = "0xe3333700ca9d93003f00f0f71f8515005f6c00aa"
EXCHANGES = (EXCHANGE, NEG_RISK_EXCHANGE, EXCHANGE_V3)
NEG_RISK_ADAPTER = "0xd91e80cf2e7be2e162c6513ced06f1dd0da35296"

# Each pair has the contract for plain markets, then the one for neg-risk markets.
ADAPTERS = ("0xada100db00ca00073811820692005400218fce1f", "0xada2005600dec949baf300f4c6120000bdb6eaab")
MODULES = ("0x1000008dd9001b968442c1000017eae6e0da00ba", "0x200000900045e3b6259600682756002200028933")
ROUTER = "0x12121212006e4cd160d18e3f00711da5c3372600"
AUTO_REDEEMER = "0xa1200000d0002264c9a1698e001292d00e1b00af"
PERPS_DEPOSIT = "0xdca4af75705dbb50f62437045aff9921947917d2"

# Every token and spender that polymarket-client approves when it sets a wallet up, and the two that it leaves out.
APPROVALS = [
    *((PUSD, spender) for spender in (*EXCHANGES, *ADAPTERS, ROUTER, PERPS_DEPOSIT)),
    *((CTF, spender) for spender in (EXCHANGE, NEG_RISK_EXCHANGE, *ADAPTERS, *MODULES, AUTO_REDEEMER)),
    *((POSITION_MANAGER, spender) for spender in (EXCHANGE_V3, ROUTER, AUTO_REDEEMER)),
    *((token, NEG_RISK_ADAPTER) for token in (PUSD, CTF)),
]

PROXY_FACTORY = "0xab45c5a4b0c941a2f231c04c3f49182e1a254052"
SAFE_FACTORY = "0xaacfeea03eb1561c4e67d661e40682bd20e3541b"
DEPOSIT_FACTORY = "0x00000000000fb5c9adea0298d729a0cb3823cc07"
DEPOSIT_BEACON = "0x7a18edfe055488a3128f01f563e5b479d92ffc3a"
SAFE_MULTISEND = "0xa238cbeb142c10ef7ad8442c6d1f9e89e07e7761"
RELAY_HUB = "0xd216153c06e857cd7f72665e0af1d7d82172f494"
RELAY = "0x" + digest("relay")[:40]  # the relayer's own address, which is made up

# The creation code of each kind of wallet decides its address. A deposit wallet's is followed by its arguments.
SAFE_CODE_HASH = from_hex("2bce2127ff07fb632d16c8347c4ebf501f4841168bed00d9e6ef715ddb6fcecf")
PROXY_CODE = from_hex(
    f"3d3d606380380380913d393d73{PROXY_FACTORY[2:]}5af4602a57600080fd5b602d8060366000396000f3363d3d373d3d3d363d73"
    "44e999d5c2f66ef0861317f9a4805ac2e90aeb4f5af43d82803e903d91602b57fd5bf352e831dd"
) + words(32, 0)
DEPOSIT_CODE = from_hex(
    f"6100923d8160233d3973{DEPOSIT_BEACON[2:]}60195155f3363d3d373d3d363d602036600436635c60da1b60e01b36527f"
    "a3f0ad74e5423aebfd80d3ef4346578335a9a72aeaee59ff6cb3582b35133d50545afa5036515af43d6000803e604d573d6000fd5b3d6000f3"
)
OLD_DEPOSIT_CODE = from_hex(
    "61007d3d8160233d397358ca52ebe0dadfdf531cde7062e76746de4db1eb60095155f3363d3d373d3d363d7f"
    "360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc545af43d6000803e6038573d6000fd5b3d6000f3"
)


WalletType = Literal["eoa", "proxy", "safe", "deposit"]  # the kinds of wallet that a key can have


@attrs.frozen
class Wallets:
    """Every wallet that one private key controls."""

    eoa: str
    proxy: str
    safe: str
    deposit: str
    old_deposit: str  # from before the factory used a beacon

    def of_type(self, signature_type: int) -> tuple[str, ...]:
        return ((self.eoa,), (self.proxy,), (self.safe,), (self.deposit, self.old_deposit))[signature_type]

    def all(self) -> tuple[str, ...]:
        return self.eoa, self.proxy, self.safe, self.deposit, self.old_deposit


@lru_cache(maxsize=1024)
def wallets_of(signer: str) -> Wallets:
    """The address of each wallet that a key can have: `eoa`, `proxy`, `safe`, `deposit` and `old_deposit`."""

    def create2(factory: str, salted: bytes, code_hash: bytes) -> str:
        return to_hex(keccak(b"\xff" + from_hex(factory) + keccak(salted) + code_hash)[12:])

    arguments = words(DEPOSIT_FACTORY, signer)
    return Wallets(
        eoa=signer.lower(),
        proxy=create2(PROXY_FACTORY, from_hex(signer), keccak(PROXY_CODE)),
        safe=create2(SAFE_FACTORY, words(signer), SAFE_CODE_HASH),
        deposit=create2(DEPOSIT_FACTORY, arguments, keccak(DEPOSIT_CODE + arguments)),
        old_deposit=create2(DEPOSIT_FACTORY, arguments, keccak(OLD_DEPOSIT_CODE + arguments)),
    )


def ledger_of(token_id: int) -> str:
    """The contract that holds a token. A position id has zeros in bits 40 to 103."""
    return CTF if token_id >> 40 & (2**64 - 1) else POSITION_MANAGER


def exchange_of(token_id: int, neg_risk: bool) -> str:
    if ledger_of(token_id) == POSITION_MANAGER:
        return EXCHANGE_V3
    return NEG_RISK_EXCHANGE if neg_risk else EXCHANGE
