"""A log of skipped keys and their reasons."""

from collections.abc import Mapping

from kaldiplug.errors import InputError, format_key_list
from kaldiplug.log import log

MAX_SKIPPED_FRACTION = 1 / 3

NO_FEATURES = "with no features"
NO_FRAMES = "with no frames"
NO_POSTERIORS = "with no lattice or alignment"
EMPTY_POSTERIORS = "with an empty lattice or alignment"


class SkipLog:
    """Skipped keys; `reasons` maps each to its reason. `add` is thread-safe."""

    def __init__(self, reasons: Mapping[str, str] | None = None) -> None:
        self.reasons = dict(reasons or {})

    def __len__(self) -> int:
        return len(self.reasons)

    def add(self, key: str, reason: str) -> None:
        """Record that `key` was skipped for `reason`, unless it already has a reason."""
        self.reasons.setdefault(key, reason)

    def format_summary(self) -> list[str]:
        """Return one line per reason, with its key count and first keys."""
        by_reason: dict[str, list[str]] = {}
        for key, reason in sorted(self.reasons.items()):
            by_reason.setdefault(reason, []).append(key)
        return [
            f"{len(keys):,} {reason} ({format_key_list(keys)})"
            for reason, keys in by_reason.items()
        ]

    def report(self) -> None:
        """Log one warning per reason."""
        for line in self.format_summary():
            log.warning("Skipped %s", line)

    def check(
        self, total_count: int, source: object, max_fraction: float = MAX_SKIPPED_FRACTION
    ) -> None:
        """Raise InputError if all, or more than `max_fraction`, of `total_count` keys are skipped.

        That indicates mismatched inputs, such as a failed job or another set's lattices. The
        message names `source`.
        """
        if len(self) > max_fraction * total_count or len(self) == total_count:
            causes = "; ".join(self.format_summary()) or "there are none"
            raise InputError(
                f"{source}: {len(self):,} of {total_count:,} utterances cannot be used, "
                f"and the limit is {max_fraction:.0%}: {causes}. "
                "Do the inputs belong together?"
            )
