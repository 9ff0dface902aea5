"""The capture world: recorded venue payloads, served again."""
