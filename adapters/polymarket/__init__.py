"""Polymarket, over HTTP and WebSocket."""
