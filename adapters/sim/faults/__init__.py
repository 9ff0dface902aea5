"""Everything that a test can make go wrong."""
