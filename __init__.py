"""Rayfeed: a self-hosted, ranked home feed on Ray."""
