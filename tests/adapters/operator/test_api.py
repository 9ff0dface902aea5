import httpx
import pytest

from adapters.operator.access import ACTS, token_in, url_file_in
from adapters.operator.api import bind, serve_operator
from engine.instructions import SetHalt
from engine.records import Act, HaltKind

DRAIN = {"act": "halt", "who": "ada"}


class Recorder(list):
    async def act(self, instruction, who):
        self.append((instruction, who))
        return Act(who, "what", True, "done", 0)


@pytest.mark.parametrize(
    ("token", "body", "status"),
    [
        (None, DRAIN, 200),
        ("", DRAIN, 401),
        ("wrong", DRAIN, 401),
        (None, {"act": "resolve", "who": "ada", "order_id": "0xabcdef"}, 400),
        (None, {"act": "resolve", "who": "ada", "order_id": "0xabcdef", "outcome": "filled"}, 400),
        (None, DRAIN | {"who": "a" * 5000}, 413),
    ],
)
async def test_only_a_well_formed_request_with_the_token_acts(tmp_path, nursery, token, body, status):
    with bind("127.0.0.1:0", tmp_path) as listener:
        nursery.start_soon(serve_operator, listener, tmp_path, control := Recorder())
        headers = {"Authorization": f"Bearer {token_in(tmp_path) if token is None else token}".strip()}
        async with httpx.AsyncClient(trust_env=False) as client:
            reply = await client.post(url_file_in(tmp_path).read_text() + ACTS, json=body, headers=headers)

    assert (reply.status_code, control) == (status, [(SetHalt(HaltKind.DRAIN), "ada")] * (status == 200))
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0
