"""Every record has a stored form, and no name in that form comes from the code."""

import json
import sqlite3
from contextlib import closing
from enum import Enum
from typing import Literal, get_args, get_type_hints

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pm_engine.adapters.history import layouts
from pm_engine.adapters.layout import Choice, Each, Layout
from pm_engine.adapters.store import codec
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import MarketEvent, SocketRead
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.feed import Bulletin, DeepChanges
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.measures import Sample
from pm_engine.engine.records.stored import OutboxEvent, Prune, StoredRecord
from tests.formats.fixtures import unpack_named, without_later_fields

LAYOUTS = {each.record_type: each for each in vars(codec.tables).values() if isinstance(each, Layout)}
PLAIN_VALUES = {int: st.integers(1, 2**30), float: st.floats(0, 2**32), str: st.text('a0 °"\\', max_size=5)}


def test_every_kind_of_row_has_a_layout_and_every_kind_of_news_an_outbox_kind():
    assert set(get_args(StoredRecord)) - set(LAYOUTS) == {Prune}  # which asks for a deletion, and is not stored
    assert {layout.record_type for layout in codec.OUTBOX_KINDS.values()} == set(get_args(OutboxEvent))


def test_every_kind_of_entry_and_bulletin_has_a_layout_on_tape():
    assert {layout.record_type for layout in layouts.MARKET_EVENTS.values()} == set(get_args(MarketEvent)) - {
        SocketRead
    }
    bulletins = {layout.record_type.__name__ for layout in layouts.BULLETINS.values()}
    assert bulletins == {each.__name__ for each in Bulletin.__subclasses__()} - {DeepChanges.__name__}


def any_value(hint, outer=None):
    """Every field is drawn, also those that have a default. A record that may hold its own type goes one deep."""
    if attrs.has(hint) or hasattr(hint, "__struct_fields__"):
        hints = {name: each for name, each in get_type_hints(hint).items() if each != outer}
        return st.builds(hint, **{name: any_value(each) for name, each in hints.items()})
    arguments, origin = get_args(hint), getattr(hint, "__origin__", None)
    if type(None) in arguments:
        return st.one_of(*(any_value(each, outer=hint) for each in arguments))
    if origin is tuple and arguments[-1] is ...:
        return st.lists(any_value(arguments[0]), max_size=2).map(tuple)
    if origin is tuple:
        return st.tuples(*map(any_value, arguments))
    if origin and origin is not Literal:
        return st.dictionaries(*map(any_value, arguments), max_size=2)
    return PLAIN_VALUES[hint] if hint in PLAIN_VALUES else st.from_type(hint)


@pytest.mark.parametrize(
    "record_type", [each for each in get_args(StoredRecord) if each is not Prune], ids=lambda t: t.__name__
)
def test_every_field_of_every_row_is_stored_and_comes_back(record_type, tmp_path):
    with open_store(tmp_path, "paper"):
        pass

    @settings(max_examples=8)
    @given(any_value(record_type))
    def comes_back(record):
        assert LAYOUTS[record_type].from_json(LAYOUTS[record_type].to_json(record)) == record
        if record_type not in (Alert, PassedOver):
            sql, values = codec.to_statement(record)
            (row,) = connection.execute(f"{sql} returning *", values).fetchall()
            connection.rollback()
            if record_type in codec.TABLES:
                columns = dict(row)
                columns.pop("has_forecast", None)  # the store sets it in `markets`, from the notes
                assert codec.TABLES[record_type].load(columns) == record

    with closing(sqlite3.connect(database_in(tmp_path))) as connection:
        connection.row_factory = sqlite3.Row
        comes_back()


def parsed(*columns):
    """The last column is JSON, in which the order of keys means nothing."""
    return *columns[:-1], json.loads(columns[-1])


def test_each_record_is_written_as_release_0_1_0_wrote_it(tmp_path):
    with closing(sqlite3.connect(database_in(unpack_named("0.1.0/store-live-operator-long", tmp_path).data))) as store:
        for kind, signal_id, body in store.execute("select kind, signal_id, body from outbox"):
            written = parsed(*codec.to_outbox(codec.OUTBOX_KINDS[kind].from_json(body)))
            if kind == "redemption":
                assert written[-1].pop("booked") == 0  # added in format 4
            if kind == "stoprule":
                assert (written[-1].pop("min_price"), written[-1].pop("waited")) == (None, 0)  # added in format 6
                assert [written[-1].pop(key) for key in ("operator", "keep", "set_aside")] == ["", 0, None]  # in 16
            if kind == "act":
                assert (written[-1].pop("subjects"), written[-1].pop("request_id")) == ("[]", "")  # in 16
            assert written == parsed(kind, signal_id, body)
        for event_id, listing in store.execute("select * from events"):
            written_id, written = parsed(*codec.to_statement(codec.EVENT.from_json(listing))[1])
            assert (written_id, without_later_fields(written, json.loads(listing))) == parsed(event_id, listing)
        for key, value in store.execute("select * from meta where key in ('outside', 'phasechange')"):
            written = parsed(*codec.to_statement(codec.META_KEYS[key].from_json(value))[1])
            if key == "outside":
                assert written[-1].pop("labels") == {}  # added in format 7
            assert written == parsed(key, value)


@attrs.frozen
class Stranger:
    pass


@pytest.mark.parametrize("batch", [Batch([Stranger()]), Batch([], [Sample(0, 0, 0, 0, 0)])], ids=["row", "news"])
def test_a_record_that_the_codec_does_not_know_fails_its_whole_commit(batch, tmp_path):
    with open_store(tmp_path, "paper") as store, pytest.raises(TypeError, match=r"has no \w+ for a (Stranger|Sample)"):
        store.commit(Batch([Act("who", "what", True, "", 0), *batch.rows], batch.published))
    with closing(sqlite3.connect(database_in(tmp_path))) as connection:
        assert connection.execute("select * from acts").fetchall() == []


class Colour(Enum):
    RED = 1
    BLUE = 2


@attrs.frozen
class Paint:
    litres: int
    colours: tuple[Colour, ...] = ()


COLOURS = Each(Choice(Colour, {"r": Colour.RED, "b": Colour.BLUE}))
PAINT = Layout(Paint, {"l": "litres", "c": ("colours", COLOURS)})


def test_what_is_stored_bears_no_name_from_the_code():
    assert PAINT.to_json(Paint(2, (Colour.BLUE,))) == '{"l":2,"c":["b"]}'
    assert PAINT.from_json('{"l":2,"c":["b"]}') == Paint(2, (Colour.BLUE,))
    assert PAINT.from_json('{"l":2}') == Paint(2)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ('{"l":2,"x":1}', "unknown field `x`"),
        ('{"l":2,"c":["g"]}', "'g'"),
        ('{"l":"2"}', "Expected `int`"),
        ("{}", "missing required field `l`"),
    ],
)
def test_what_a_layout_cannot_read_is_an_error(stored, message):
    with pytest.raises(ValueError, match=message):
        PAINT.from_json(stored)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Layout(Paint, {"l": "litres"}), "colours"),
        (lambda: Layout(Paint, {"l": "gallons", "c": ("colours", COLOURS)}), "gallons"),
        (lambda: Layout(Paint, {"l": "litres", "c": "colours"}), "needs a conversion"),
        (lambda: Choice(Colour, {"r": Colour.RED}), "BLUE"),
        (lambda: Choice(Literal["matt", "gloss"], {"m": "matt"}), "gloss"),
    ],
)
def test_a_layout_that_leaves_anything_out_cannot_be_made(make, message):
    with pytest.raises(TypeError, match=message):
        make()
