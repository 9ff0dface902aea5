import pytest

from pm_engine.commands.params import params_of
from pm_engine.research.sweep.space import space_of

ONE, OTHER = "0x" + "0a" * 20, "0x" + "12" * 20


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (ONE, ONE),
        (f'"{ONE}"', ONE),
        (f"[{ONE}, {OTHER}]", [ONE, OTHER]),
        (f"{{ leader = {ONE}, cash = 5 }}", {"leader": ONE, "cash": 5}),
        (f'"copies {ONE} \\" {ONE}"', f'copies {ONE} " {ONE}'),
        (f"copies {ONE}", f"copies {ONE}"),
    ],
)
def test_an_address_needs_no_quotes_and_stays_text(text, value):
    assert params_of([f"name={text}"]) == {"name": value}


def test_a_sweep_takes_addresses_as_text_too():
    assert list(space_of({"leader": f"{ONE},{OTHER}"}).choices["leader"].values) == [ONE, OTHER]
