"""What is listed, and what its books say."""
