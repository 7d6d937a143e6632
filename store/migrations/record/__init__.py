"""One module for each version of the record's schema."""
