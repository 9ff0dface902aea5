"""A venue that fills orders against real books without touching them."""
