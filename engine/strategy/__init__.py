"""What a strategy sees and says, and the driver that calls it."""
