"""What `explain` tells: the story of an order, an operation, a position, a market or a strategy, from what was stored.

`subjects` finds what was asked about, and the other modules each tell one kind. A story is a list of `lines.Line`. Each
id or name in it is a `Link`: the page follows it, and in a terminal its text serves as the next subject.
"""
