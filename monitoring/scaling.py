"""How many partitions there should be: one more while they lag, and one fewer while the rest would do."""

from collections.abc import Sequence

from ..settings import Settings
from .status import Component

_COMFORTABLE_LOAD = 0.4  # of a core


class Scaler:
    def __init__(self, settings: Settings, fewest: int, most: int, lagging_ms: int) -> None:
        self._fewest, self._most = fewest, max(fewest, most)
        self._lagging_ms = lagging_ms
        self._delay_s = {1: settings.scale_up_after_s, -1: settings.scale_down_after_s, 0: 0}
        self._leaning, self._since = 0, 0.0
        self._usage: tuple[list[int | None], int, float] = ([], 0, 0)  # processes, their CPU time, and when

    @property
    def has_room(self) -> bool:
        return self._fewest < self._most

    def wanted(self, partitions: Sequence[Component], now: float) -> int:
        count, leaning = len(partitions), self._lean(partitions, now)
        if leaning != self._leaning:
            self._leaning, self._since = leaning, now
        if now - self._since < self._delay_s[leaning]:
            return count
        self._since = now
        return min(max(count + leaning, self._fewest), self._most)

    def _lean(self, partitions: Sequence[Component], now: float) -> int:
        """None of them may have been down or restarted since the last look, since that also makes for lag."""
        processes, cpu_ms = [each.pid for each in partitions], sum(each.figures.get("cpuMs", 0) for each in partitions)
        (former, former_ms, then), self._usage = self._usage, (processes, cpu_ms, now)
        if None in processes or processes != former:
            return 0
        if max(each.figures["lagMs"] for each in partitions) > self._lagging_ms:
            return 1
        load = (cpu_ms - former_ms) / 1000 / (now - then)
        return -1 if load < _COMFORTABLE_LOAD * (len(partitions) - 1) else 0
