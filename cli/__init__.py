"""The `rayfeed` command."""
