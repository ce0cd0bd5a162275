"""A cache for what is looked up for every link of every page. Use a library's for anything else."""

from collections.abc import Callable


class Memo[T](dict[str, T]):
    """A function's results for up to `most` texts of up to `longest` characters.

    A hit is a plain dict lookup, several times as quick as one in `lru_cache`. For that it keeps no
    order of use, and starts again when it is full. Any thread may use it.
    """

    def __init__(self, function: Callable[[str], T], most: int, longest: int) -> None:
        self._function, self._most, self._longest = function, most, longest

    def __missing__(self, text: str) -> T:
        result = self._function(text)
        if len(text) <= self._longest:
            if len(self) >= self._most:
                self.clear()
            self[text] = result
        return result
