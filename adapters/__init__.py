"""One folder for each outside thing, each behind a port of `engine.ports`."""
