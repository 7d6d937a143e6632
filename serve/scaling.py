"""How many API and Ranker replicas there should be. Serve's controller runs this, so it imports nothing of ours.

Most calls go past Serve's own count of requests, so each replica reports the time that it has spent on them.
"""

import time
from typing import Any

_REPLICAS = "replicas"


class Load:
    def __init__(self, comfortable: float) -> None:
        """`comfortable` is how many calls one replica should have in hand, on average."""
        self.spent_s = 0.0
        self._comfortable = comfortable
        self._since = time.perf_counter()

    def report(self) -> dict[str, float]:
        """How many replicas the calls since the last report would keep busy."""
        now = time.perf_counter()
        in_hand, self.spent_s, self._since = self.spent_s / (now - self._since), 0, now
        return {_REPLICAS: in_hand / self._comfortable}


def by_load(context: Any) -> tuple[float, dict[str, Any]]:
    reports = (context.aggregated_metrics or {}).get(_REPLICAS)
    return sum(reports.values()) if reports else context.target_num_replicas, {}
