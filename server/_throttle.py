"""Counts failed sign-ins by address."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable

from pev.server._limits import SIGN_IN_ADDRESSES, SIGN_IN_FAILURES, SIGN_IN_SECONDS


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: OrderedDict[str, deque[float]] = OrderedDict()

    def fail(self, address: str) -> int:
        """Count a failure. Returns the seconds that the address must wait: 0 within the limit."""
        now = self._clock()
        times = self._failures.setdefault(address, deque(maxlen=SIGN_IN_FAILURES))
        self._failures.move_to_end(address)
        if len(self._failures) > SIGN_IN_ADDRESSES:
            self._failures.popitem(last=False)
        if len(times) == SIGN_IN_FAILURES and (wait := times[0] + SIGN_IN_SECONDS - now) > 0:
            return math.ceil(wait)
        times.append(now)
        return 0
