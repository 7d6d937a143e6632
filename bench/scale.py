"""A large instance: `python -m rayfeed.bench.scale`. It takes about twenty minutes, and 8 GB under TMPDIR.

It imports a million simulated accounts, who all follow one more. It warms a fifth of them,
and reads their feeds before and after a restart.
"""

import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from . import importing, wrk
from .datasets import of_follows
from .mixed import freshness_p95
from .systems import Rayfeed

_FEW, _RUN_S, _RECOVERY_S = 1_000, 20, 120


def main() -> None:
    sizes = importing.parse_sizes("python -m rayfeed.bench.scale", __doc__)
    wrk.require()
    with TemporaryDirectory(prefix="rayfeed-bench-") as scratch:
        folder = Path(scratch)
        importing.import_all(sizes, folder)
        serve(folder, sizes["accounts"])


def serve(folder: Path, accounts: int) -> None:
    fans = np.column_stack([np.arange(accounts), np.full(accounts, star := accounts)])
    system = Rayfeed(of_follows("fans", fans, folder, 1), folder)
    requests = [wrk.request("GET", "/v1/feed", system.headers(viewer)) for viewer in range(accounts // 5)]

    def compare(when: str, requests_in_order: list[bytes]) -> float:
        """With a few viewers straight afterwards, since a machine's speed can change by the minute."""
        many, few = wrk.run(system, requests_in_order, _RUN_S), wrk.run(system, requests[:_FEW], _RUN_S)
        share = f"{many.rate / few.rate:.0%} of the {few.rate:,.0f} for {_FEW:,} viewers"
        print(f"{when}: {many.rate:,.0f} pages/s, {share}, {many.faults}, {_memory_gb():.1f} GB", flush=True)
        return many.rate

    try:
        system.up()
        cold = wrk.send_once(system, requests, wrk.CONNECTIONS)
        print(f"{len(requests):,} cold viewers: {cold.rate:,.0f} pages/s, {cold.seconds:.0f} s, {cold.faults}")
        top = compare("Warm", requests)
        fresh = freshness_p95(system, star, 0, lambda: wrk.at_rate(system, requests, _RUN_S, top / 2, wrk.CONNECTIONS))
        print(f"A post to {accounts:,} followers, at half that rate: p95 {fresh.value:.0f} ms, {fresh.faults}")
        system.down()
        began = time.monotonic()
        system.up()
        wrk.run(system, requests, round(_RECOVERY_S - (time.monotonic() - began)))
        compare(f"{_RECOVERY_S} s after a restart", requests[::-1])
    finally:
        system.down()


def _memory_gb() -> float:
    """Of all the instance's processes, with shared pages and the mapped record counted once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e9


if __name__ == "__main__":
    main()
