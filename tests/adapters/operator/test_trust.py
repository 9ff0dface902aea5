from pm_engine.adapters.operator.access import KEY_HEADER, command_key_in, link_to, token_in


async def test_only_the_key_that_is_in_no_link_makes_a_request_trusted(operate):
    async with operate() as (rig, client):
        key, token = command_key_in(folder := rig.file.data_dir), token_in(folder)
        seeds = {given: await client.get("seed", headers={KEY_HEADER: given}) for given in ("", token, key)}

    assert [seed.json()["trusted"] for seed in seeds.values()] == [False, False, True]
    assert key not in link_to(folder) + seeds[key].text
    assert (folder / "command-key").stat().st_mode & 0o077 == 0
