"""One module for each version of the figures' schema."""
