from pm_engine.adapters.operator.access import KEY_HEADER, command_key_in, link_to, token_in
from tests.kit.operator import eventually
from tests.kit.rig import BuyOnce


async def test_only_the_key_that_is_in_no_link_makes_a_request_trusted(operate):
    async with operate() as (rig, client):
        key, token = command_key_in(folder := rig.file.data_dir), token_in(folder)
        seeds = {given: await client.get("seed", headers={KEY_HEADER: given}) for given in ("", token, key)}

    assert [seed.json()["trusted"] for seed in seeds.values()] == [False, False, True]
    assert key not in link_to(folder) + seeds[key].text
    assert (folder / "command-key").stat().st_mode & 0o077 == 0


async def test_a_link_alone_can_neither_buy_nor_name_a_price_whoever_it_says_it_is(operate):
    buy = {"token_id": "yesa", "shares": 10, "price": 0.3, "id": "a"}
    async with operate() as (rig, client):
        await eventually(lambda: rig.state.warm)
        refused = [await client.act(act, **buy, who="root") for act in ("buy", "sell")]
        refused.append(await client.post("preview", json={"act": "buy", "who": "ada", **buy}))
        refused.append(await client.get("outcomes", params={"name": "yes"}))
        assert (await client.act("cancel", order_id="all")).json()["done"]
        client.headers[KEY_HEADER] = command_key_in(rig.file.data_dir)
        without_id = await client.act("buy", **buy | {"id": ""})
        bought = (await client.act("buy", **buy)).json()

    assert {(reply.status_code, "trust_link = true" in reply.text) for reply in refused} == {(403, True)}
    assert without_id.status_code == 400
    assert [order["state"] for order in bought["orders"]] == ["PLACED"]


async def test_a_link_alone_cannot_set_a_stop_aside_with_an_exit_that_waits_for_a_price(operate):
    async with operate(BuyOnce()) as (rig, client):
        await eventually(lambda: rig.status()["positions"])
        position = rig.status()["positions"][0]["id"]
        refused = await client.act("exit", position=position, min_price=0.99)
        assert (refused.status_code, rig.query("select count(*) from stops")) == (403, [0])
        client.headers[KEY_HEADER] = command_key_in(rig.file.data_dir)
        assert (await client.act("exit", position=position, min_price=0.99)).json()["done"]
