"""Where a running simulator's services are."""

from typing import Self

import attrs

HOST = "127.0.0.1"


@attrs.frozen
class Address:
    """Where a running simulator is. It has a URL for each key of the `[venue]` settings table, such as `clob_url`."""

    clob_url: str
    gamma_url: str
    market_ws_url: str
    user_ws_url: str
    rtds_url: str
    price_ws_url: str
    sports_ws_url: str
    data_url: str
    rpc_url: str
    relayer_url: str
    geoblock_url: str
    archive_url: str

    @classmethod
    def on_port(cls, port: int) -> Self:
        http = f"http://{HOST}:{port}"
        ws = f"ws://{HOST}:{port}"
        return cls(
            clob_url=http,
            gamma_url=f"{http}/gamma",
            market_ws_url=f"{ws}/ws/market",
            user_ws_url=f"{ws}/ws/user",
            rtds_url=f"{ws}/ws/rtds",
            price_ws_url=f"{ws}/ws/price",
            sports_ws_url=f"{ws}/ws/sports",
            data_url=f"{http}/data-api",
            rpc_url=f"{http}/rpc",
            relayer_url=f"{http}/relayer",
            geoblock_url=f"{http}/geoblock",
            archive_url=f"{http}/archive",
        )
