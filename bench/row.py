"""A row is one comparison. Each file in rows/ lists its own in `ROWS`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

# The contender that the others are compared with.
SUBJECT = "Stockade"


class Sample:
    """One measurement, with other figures that explain it. The table shows the median of each."""

    def __init__(self, value: float, **notes: float) -> None:
        self.value = value
        self.notes = notes


@dataclass(frozen=True)
class Bench:
    """What a contender is given."""

    folder: Path  # Its own, on the checkout's disk, and removed afterwards.
    seconds: float  # How long a timed round should last.

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.folder))


class Unavailable(Exception):
    """This machine cannot run a peer. The table says why; any other exception fails the row."""


Measure = Callable[[], Sample]

# A generator function: it starts its servers and warms them up, yields the function that measures one round,
# and then cleans up. A row's contenders are all started, and then measured in turn.
Contender = Callable[[Bench], Iterator[Measure]]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    # SUBJECT, peers, and any floor, whose name starts with "Floor".
    contenders: Mapping[str, Contender]
    lower_is_better: bool = False
    # How many times better than each of these contenders SUBJECT should be.
    targets: Mapping[str, float] = field(default_factory=dict)
    # The worst that SUBJECT's own figure should be.
    bound: float | None = None
    # For a row whose samples scatter: how many rounds it runs for each one that is asked for.
    repeats: int = 1
    # Whether they share that one's time.
    short_rounds: bool = False
    # For a row whose rounds are long.
    max_rounds: int = 1000
    # Whether it is left out unless it is named, or --all is given.
    slow: bool = False
