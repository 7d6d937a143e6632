"""The SQL record and its change log, Redis, and object storage."""
