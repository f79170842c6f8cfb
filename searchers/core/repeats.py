"""When to run a leader again under a new seed, and which one."""

import zlib
from collections.abc import Iterable, Sequence

from .lineage import Lineage, Suggestion

# The end of a search has room to repeat at least and at most this many leaders in full.
MIN_LEADERS, MAX_LEADERS = 3, 10
# Within those limits, repeats take one trial in this many.
TRIALS_PER_REPEAT = 5
# A search with no known end starts to repeat after this many trials.
WARM_UP = 15


def is_due(repeats: int, started: int, repeated: int, remaining: int | None) -> bool:
    """Repeats come last where the end is known, and are spread over the search where it is not."""
    if remaining is None:
        return started >= WARM_UP and repeated * TRIALS_PER_REPEAT < started
    total = started + remaining
    reserve = min(max(total // TRIALS_PER_REPEAT, MIN_LEADERS * repeats), MAX_LEADERS * repeats)
    return remaining <= min(reserve, total // 2)


def next_repeat(
    leaders: Sequence[Lineage], pending: Iterable[Suggestion], repeats: int, remaining: int | None
) -> tuple[Lineage, int] | None:
    """The first leader that lacks a repeat, and that repeat's number.

    Leaders are ranked anew after each result, so one that was only lucky costs a repeat or two.
    """
    running = {(trial.values, trial.repeat) for trial in pending}
    lacking = [
        (leader, numbers)
        for leader in leaders
        if (leader.values, 0) not in running
        and (
            numbers := [
                number
                for number in range(1, repeats + 1)
                if number not in leader.repeats and (leader.values, number) not in running
            ]
        )
    ]
    # Only a full set can win, so those that can still get one come first.
    lacking.sort(key=lambda entry: remaining is not None and len(entry[1]) > remaining)
    return (lacking[0][0], lacking[0][1][0]) if lacking else None


def trial_seed(search_seed: int, trial: Suggestion) -> int:
    """Differs between configurations and between repeats, and stays when a trial is continued."""
    return (zlib.crc32(repr((search_seed, trial.values)).encode()) + trial.repeat) % 2**31
