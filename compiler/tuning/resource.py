"""What builders and runners share: processes that last until the outermost `with` ends."""

from typing import Self


class Resource:
    _users = 0

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._users -= 1
        if not self._users:
            self.close()

    def close(self) -> None:
        """End the processes. They start again if they are needed."""
