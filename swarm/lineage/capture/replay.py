"""Answers that a call gets in place of making it: one from before a crash, or one that a rewind put in."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from swarm.lineage.capture.spans import Step


class Replacement(NamedTuple):
    site: str  # which task calls it, in terms that hold on a new branch
    digest: str | None  # of its input. None if the task made no other such call, so that its input may vary.
    repeat: int  # how many equal calls come before it
    span_id: str  # of the call that it replaces
    value: Any


class Recorded(NamedTuple):
    message: dict[str, Any]
    cost: float  # that was paid for it


@dataclass
class Replay:
    # By a task's id or, after a rewind, a site; and the request's digest.
    replies: defaultdict[tuple[str, str], deque[Recorded]] = field(default_factory=lambda: defaultdict(deque))
    replacements: list[Replacement] = field(default_factory=list)
    forked_checkpoint: str | None = None  # a rewind's replacements hold only in the steps that start from it
    _calls: Counter[tuple[Step, str, str | None]] = field(default_factory=Counter)

    def replacement(self, step: Step, site: str, digest: str) -> Replacement | None:
        """Each try of a step counts its calls afresh."""
        if not self.replacements or step.root_checkpoint != self.forked_checkpoint:
            return None
        self._calls.update([(step, site, digest), (step, site, None)])
        for each in self.replacements:
            is_like = each.site == site and each.digest in (None, digest)
            if is_like and self._calls[step, site, each.digest] == each.repeat + 1:
                return each
        return None

    def reply(self, step: Step, task_id: str, site: str, digest: str) -> Recorded | None:
        for owner in [site, task_id] if step.root_checkpoint == self.forked_checkpoint else [task_id]:
            if waiting := self.replies.get((owner, digest)):
                return waiting.popleft()
        return None
