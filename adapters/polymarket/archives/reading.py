"""Tells the kinds of file apart by their content, and reads each into messages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Literal

import attrs

from pm_engine.adapters.polymarket.archives import parquet
from pm_engine.adapters.polymarket.archives.catalogue import Listings, holds_gamma_rows
from pm_engine.adapters.polymarket.archives.columns import ReadingOptions
from pm_engine.adapters.polymarket.archives.csv_text import CsvFile
from pm_engine.adapters.polymarket.archives.files import Input
from pm_engine.adapters.polymarket.archives.filtering import ImportFilter, Selection
from pm_engine.adapters.polymarket.archives.json_text import begins_as_json, json_values
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.naming import Naming
from pm_engine.adapters.polymarket.archives.records import RecordReader
from pm_engine.adapters.polymarket.archives.streams import GAMMA_ROWS, Unwrapper
from pm_engine.adapters.polymarket.archives.tables import TableReader
from pm_engine.engine.errors import RefusedError

FIRST_VALUES = 3  # of a file of data, among which Gamma rows are looked for


class Reader:
    """The inputs of one import. A file of data that begins with Gamma rows is read for those too."""

    def __init__(
        self,
        sources: Sequence[Input],
        markets: Sequence[Input],
        wanted: ImportFilter,
        options: ReadingOptions,
        skipped: Counter[str],
    ) -> None:
        self._options = options
        self._skipped = skipped
        self.assumed: dict[str, None] = {}
        self._kinds = {source: _kind(source) for source in (*sources, *markets)}
        self._csv = {source: CsvFile(source, options) for source in sources if self._kinds[source] == "csv"}
        self._headers = [file.header for file in self._csv.values() if file.header]
        listing = [each for each in sources if self._kinds[each] == "json" and _begins_with_gamma_rows(each)]
        listing += [each for each in markets if self._kinds[each] == "json"]
        self._listing_names = {source.name for source in listing}
        self.listings = Listings(listing)
        self.naming = Naming(self.listings)
        self._check_markets(markets)
        self.selection = Selection(wanted, self.listings)

    def token_name(self, source: Input) -> str:
        """The token or the market of those of its records that name neither."""
        return self._options.token or self.naming.in_file_name(source.name)

    def messages(self, source: Input) -> Iterator[list[Message]]:
        """In the file's order, in lists of any length."""
        skipped: Counter[str] = Counter()
        records = RecordReader(source.name, self.naming, self.token_name(source), skipped)
        unwrapper = Unwrapper(records, self._options, skipped)
        table = TableReader(source.name, records, unwrapper)
        rows = table.messages
        match self._kinds[source]:
            case "parquet":
                yield from chain.from_iterable(map(rows, parquet.batches(source, self._options, self.selection)))
            case "csv":
                for batch in self._csv[source].batches(self._headers):
                    yield from rows(batch.narrowed(self.selection))
            case "json":
                yield from unwrapper.read_file(source)
        if source.name in self._listing_names:
            del skipped[GAMMA_ROWS]
        self._skipped.update(skipped)
        if table.header and table.header.is_unusual:
            self.assumed[f"The columns are {table.header.meanings}"] = None

    def _check_markets(self, markets: Sequence[Input]) -> None:
        """Refuses a file with no Gamma rows, before a long import. A folder may hold other files beside its rows."""
        unused = [source for source in markets if source not in self.listings.sources_with_rows]
        for source in unused:
            if not source.found or len(unused) == len(markets):
                raise RefusedError(f"{source.name} holds no Gamma events or markets. {self._advice(source)}")

    def _advice(self, source: Input) -> str:
        """Sends a file elsewhere only if it is known to be read there."""
        options = attrs.evolve(self._options, token="any")
        with suppress(RefusedError):
            if any(Reader([source], [], ImportFilter(), options, Counter()).messages(source)):
                return "It holds market data, so give it as a FILE, without --markets."
        return "--markets takes the JSON that Gamma's /events or /markets gives."


def _kind(source: Input) -> Literal["parquet", "json", "csv"]:
    start = source.start().decode("utf-8-sig", errors="replace").lstrip()
    if start.startswith("PAR1"):
        return "parquet"
    return "json" if begins_as_json(start) else "csv"


def _begins_with_gamma_rows(source: Input) -> bool:
    with suppress(ValueError, RecursionError):  # which the reading of its data then reports
        return any(holds_gamma_rows(value) for _, value in islice(json_values(source), FIRST_VALUES))
    return False
