"""The strategies that hear feeds, each in its own simulated world, from start to shutdown."""
