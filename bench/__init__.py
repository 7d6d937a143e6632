"""Rayfeed against the usual Redis design, on the same data and model: `python -m rayfeed.bench --help`."""
