"""Points polymarket-client at a simulator."""

import dataclasses

from polymarket._internal.environment import PRODUCTION_CONFIG, create_environment


def environment(address):
    """Every URL that the SDK knows points at the simulator, whether or not it serves that service."""
    urls = {each.name: address.clob_url for each in dataclasses.fields(PRODUCTION_CONFIG) if each.name.endswith("_url")}
    urls |= {name: getattr(address, name) for name in ("gamma_url", "data_url", "rpc_url", "relayer_url")}
    urls |= {"clob_market_ws_url": address.market_ws_url, "clob_user_ws_url": address.user_ws_url}
    urls |= {"rtds_ws_url": address.rtds_url, "sports_ws_url": address.sports_ws_url}
    urls |= {"realtime_ws_url": address.price_ws_url}
    return create_environment(name="simulator", config=dataclasses.replace(PRODUCTION_CONFIG, **urls))
