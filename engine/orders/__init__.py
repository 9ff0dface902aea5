"""Orders: their terms, their states and the queue to the venue."""
