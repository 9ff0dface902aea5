"""Listings, books, and whether each book can be trusted, which `book.py` explains.

The outside imports only these names, mostly so that histories and the probe rebuild books as the engine does.
"""

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.market_data.coarse import BookMaker, detail_of
from pm_engine.engine.market_data.health import MEND_WAIT_SECONDS
from pm_engine.engine.market_data.universe import Universe, without_known_rows

__all__ = ["MEND_WAIT_SECONDS", "Book", "BookMaker", "Books", "Universe", "detail_of", "without_known_rows"]
