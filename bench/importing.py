"""Times `rayfeed import` on simulated accounts, follows and posts, into an empty data folder.

Follows and authors are drawn at random, a few accounts being far more popular than the rest, and no file is sorted
by account. The files go under TMPDIR, which should be on a real disk: the defaults need 8 GB.
"""

import json
import os
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .datasets import TEXT

_BATCH = 500_000
_REPLIES = 0.1
_SPAN_S = 365 * 86_400


class Simulated:
    def __init__(self, accounts: int, posts: int) -> None:
        self._accounts, self._posts = accounts, posts
        self._chance = np.random.default_rng(1)
        self._by_fame = self._chance.permutation(accounts)

    def accounts(self, numbers: np.ndarray) -> pa.Table:
        return pa.table({"id": numbers, "name": _joined("Person ", numbers), "username": _joined("user", numbers)})

    def follows(self, numbers: np.ndarray) -> pa.Table:
        followers = self._chance.integers(self._accounts, size=len(numbers))
        followees = self._by_fame[(self._chance.random(len(numbers)) ** 3 * self._accounts).astype(int)]
        return pa.table({"follower": followers, "followee": (followees + (followees == followers)) % self._accounts})

    def posts(self, numbers: np.ndarray) -> pa.Table:
        is_reply = (self._chance.random(len(numbers)) < _REPLIES) & (numbers > 0)
        parents = np.maximum(0, numbers - self._chance.integers(1, 1_000, len(numbers)))
        seconds = int(time.time()) - _SPAN_S + numbers * _SPAN_S // self._posts
        return pa.table(
            {
                "id": numbers,
                "author_id": self._chance.integers(self._accounts, size=len(numbers)),
                "text": _joined(f"{TEXT} ", numbers),
                "created_at": pa.array(seconds, pa.timestamp("s", "UTC")),
                "reply_to": pa.array(parents, mask=~is_reply),
            }
        )


def main() -> None:
    sizes = parse_sizes("python -m rayfeed.bench.importing", __doc__)
    with TemporaryDirectory(prefix="rayfeed-bench-") as scratch:
        import_all(sizes, Path(scratch))


def parse_sizes(command: str, description: str | None) -> dict[str, int]:
    parser = ArgumentParser(command, description=description)
    for kind, default in (("accounts", 1_000_000), ("follows", 50_000_000), ("posts", 5_000_000)):
        parser.add_argument(f"--{kind}", type=int, default=default, metavar="N", help=f"({default:,})")
    sizes = vars(parser.parse_args())
    if sizes["accounts"] < 2 or min(sizes.values()) < 0:
        parser.error("it takes at least 2 accounts, and no size can be negative")
    return sizes


def import_all(sizes: dict[str, int], scratch: Path) -> None:
    """Into the folder `data` there."""
    simulated, total_s = Simulated(sizes["accounts"], sizes["posts"]), 0.0
    print(f"{'':10}{'rows':>12}{'seconds':>10}{'CPU s':>10}{'rows/s':>10}{'peak MB':>10}")
    for kind, rows in sizes.items():
        if rows:
            write_file(file := Path(scratch, f"{kind}.csv"), getattr(simulated, kind), rows)
            wall_s, cpu_s, peak = _import(kind, file, rows)
            print(
                f"{kind:10}{rows:12,}{wall_s:10.1f}{cpu_s:10.1f}{rows / wall_s:10,.0f}{peak / 1e6:10,.0f}",
                flush=True,
            )
            total_s += wall_s
            file.unlink()
    print(f"{'all':22}{total_s:10.1f}")


def _joined(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.call_function("binary_join_element_wise", [prefix, pa.array(numbers).cast(pa.string()), ""])


def write_file(file: Path, make: Callable[[np.ndarray], pa.Table], rows: int) -> None:
    with file.open("wb") as output:
        for start in range(0, rows, _BATCH):
            table = make(np.arange(start, min(rows, start + _BATCH)))
            csv.write_csv(table, output, csv.WriteOptions(include_header=not start))


def _import(kind: str, file: Path, rows: int) -> tuple[float, float, int]:
    """Seconds, seconds of CPU, and the most memory that it held, which leaves out the mapped database file."""
    command = [sys.executable, "-m", "rayfeed.cli", "import", kind, file, "--json", "--data", file.parent / "data"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAYFEED_")}
    before, start, peak = os.times(), time.perf_counter(), 0
    with (file.parent / "summary.json").open("w+") as output:
        process = psutil.Popen(command, stdout=output, env=environment, cwd=file.parent)
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        wall_s, after = time.perf_counter() - start, os.times()
        output.seek(0)
        if process.returncode or (summary := json.load(output))["loaded"] + summary["unchanged"] != rows:
            sys.exit(f"bench: not all of the {kind} were imported.")
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return wall_s, cpu_s, peak


if __name__ == "__main__":
    main()
