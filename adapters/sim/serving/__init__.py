"""The Trio shell around a world: over a loopback port, or in memory."""
