"""Stand-ins and rigs that the tests share."""
