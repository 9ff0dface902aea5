"""The SQLite store: the only source from which trading state is recovered."""
