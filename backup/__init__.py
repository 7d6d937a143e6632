"""A whole instance as one file, and back. It is the same whatever the stores are."""
