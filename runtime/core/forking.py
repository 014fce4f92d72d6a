"""Keeping a lock usable in a forked child."""

import os
import threading


def hold_during_forks(lock: "threading.Lock | threading.RLock") -> None:
    """Make a fork wait for the lock, or the child could inherit it from a thread that it lacks."""
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
