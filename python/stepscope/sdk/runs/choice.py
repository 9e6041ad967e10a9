"""Chooses the run that a job writes to: the one that it restarts, or else a new one.

A job's processes do not talk to each other. The first to arrive chooses a run, and stores a claim
on it in a numbered list in the root, where the others find it. Only one process can create each
number, so two jobs that start at once cannot take the same run.
"""

import os
import re
import time
from dataclasses import asdict, dataclass

from stepscope.sdk.base.storage import Document, Store
from stepscope.sdk.job.identity import Placement
from stepscope.sdk.job.status import Status
from stepscope.sdk.runs import attempts
from stepscope.sdk.runs.attempts import Liveness, attempt_of, seconds
from stepscope.sdk.runs.restart import RestartFinder, RunSpec, UndecidedError

_MOST_SEARCHED = 256
# The processes of one launch start within this many seconds of each other.
_LONGEST_LAUNCH = 6 * 3600
# A claim's file is created empty and filled a moment later, so the newest is read repeatedly.
_CLAIM_READS, _CLAIM_READ_SECONDS = 20, 0.05
# For this share of the grace period, a process waits for a peer's claim to replace its own.
_MERGE_SHARE = 1 / 6


@dataclass(frozen=True)
class Choice:
    run: str
    attempt: int


class Chooser:
    """`grace` is the number of seconds that another process may need for its first heartbeat."""

    def __init__(self, root: Store, spec: RunSpec, status: Status, grace: float) -> None:
        self._root = root
        self._spec = spec
        self._status = status
        self._grace = grace
        self._restarts = RestartFinder(root, spec, status, grace)
        self._first_name = status.name
        # Users who share a root may not be allowed to write in each other's folders.
        self._folder = f".launches-{os.getuid() if hasattr(os, 'getuid') else 0}/{spec.stem}"
        self._claims: dict[int, Document] = {}
        self._own_number = 0
        self._rank_learnt_at: float | None = None

    def choose(self, placement: Placement, provisional: Choice | None) -> Choice:
        """May raise UndecidedError. `provisional` is the choice from before the rank was known."""
        status, has_peers = self._status, placement.world_size != 1
        if self._spec.named:
            attempts.read_run(self._root, self._spec.stem)
        while True:
            number = self._read_claims() + 1
            if has_peers and (choice := self._join_peers(placement.rank)):
                return choice
            if provisional is not None and self._peer_has_priority(provisional):
                raise UndecidedError
            self._restarts.check_settings_are_known()
            choice = provisional or self._decide()
            claim = asdict(choice) | {
                "launch": asdict(status.launch),
                "experiment": status.experiment,
                "index": placement.rank,
                "rank_assumed": placement.assumed,
                "machine": status.machine,
                "pid": os.getpid(),
                "time": time.time(),
            }
            if self._root.create_json(f"{self._folder}/{number}.json", claim):
                self._own_number = number
                # On a server without conditional writes, a peer may still overwrite the claim.
                if has_peers:
                    self._register_rank(number, placement.rank)
                return choice

    def _read_claims(self) -> int:
        """Returns the last claim's number."""
        numbers = self._root.json_numbers(self._folder)
        # An unnamed job can find the run that it restarts only through a claim, however old.
        needs_old = not self._spec.named and self._restarts.may_resume()
        for number in reversed(numbers[-_MOST_SEARCHED:]):
            if number not in self._claims:
                self._claims[number] = self._read_claim(number, is_last=number == numbers[-1])
            age = self._status.started - seconds(self._claims[number], "time", time.time())
            if age > _LONGEST_LAUNCH and not needs_old:
                break
        return max(numbers, default=0)

    def _read_claim(self, number: int, is_last: bool) -> Document:
        for _ in range(_CLAIM_READS if is_last else 1):
            claim = self._root.get_json(f"{self._folder}/{number}.json")
            if isinstance(claim.get("run"), str) and re.fullmatch(r"[^./][^/]*", claim["run"]):
                return claim
            time.sleep(_CLAIM_READ_SECONDS)
        return {}

    def _claimant(self, claim: Document) -> Document:
        """The file of the process that made the claim. Until it writes one, the claim stands in."""
        process = self._root.get_json(f"{claim['run']}/processes/{claim.get('index')}.json")
        if attempt_of(process) >= attempt_of(claim):
            return process
        heartbeat = {"phase": "active", "heartbeat": claim.get("time"), "lost_after": self._grace}
        return claim | heartbeat

    def _is_current(self, claim: Document) -> bool:
        """Whether the claim is recent enough to come from the same launch as this process."""
        process, status = self._claimant(claim), self._status
        liveness = attempts.liveness_of(process, status)
        # A short job's first process may finish before its last one has started.
        since = status.started - (self._grace if liveness == Liveness.FINISHED else 0)
        is_recent = liveness >= Liveness.UNSURE or seconds(process, "heartbeat") > since
        return is_recent and attempt_of(process) == attempt_of(claim)

    def _register_rank(self, number: int, rank: int) -> bool:
        """Fails if the claim has this rank already, which shows that it is another launch's."""
        mine = {"host": self._status.host, "started": self._status.started}
        return self._root.create_json(f"{self._folder}/{number}/{rank}.json", mine)

    def _join_peers(self, rank: int) -> Choice | None:
        status, claims, ours = self._status, self._claims, self._status.experiment
        # Ranks may differ in their settings, but a claim with equal settings is tried first.
        for number in sorted(claims, key=lambda n: (claims[n].get("experiment") != ours, n)):
            claim = claims[number]
            is_peers = status.launch.matches(claim.get("launch", {})) and claim.get("index") != rank
            if is_peers and self._is_current(claim) and self._register_rank(number, rank):
                return Choice(claim["run"], attempt_of(claim, 1))
        return None

    def _peer_has_priority(self, provisional: Choice) -> bool:
        """Without ranks, each process has taken a run. A resumed one wins, or else the first."""
        self._rank_learnt_at = self._rank_learnt_at or time.monotonic()
        has_waited = time.monotonic() - self._rank_learnt_at > self._grace * _MERGE_SHARE
        if provisional.attempt > 1 or has_waited:
            return False
        return any(
            claim.get("rank_assumed")
            and (number < self._own_number or attempt_of(claim) > 1)
            and not attempts.has_died(claim, self._status)
            and attempts.liveness_of(self._claimant(claim), self._status) >= Liveness.UNSURE
            for number, claim in self._claims.items()
        )

    def _starting(self) -> dict[str, Document]:
        """The claims of live jobs that have not written to their run yet, by the run's name."""
        return {
            claim["run"]: claim
            for claim in self._claims.values()
            if time.time() - seconds(claim, "time") < self._grace
            and "run" in self._claimant(claim)  # Only a claim has this key.
            and not attempts.has_died(claim, self._status)
        }

    def _decide(self) -> Choice:
        first, starting = self._first_name, self._starting()
        pattern = re.compile(re.escape(first) + r"(?:~(\d+))?")
        matches = map(pattern.fullmatch, {*self._root.names(""), *starting})
        taken = sorted(((int(m[1] or 1), m[0]) for m in matches if m), reverse=True)
        names = [name for _, name in taken]
        if not self._spec.named:
            claims = sorted(self._claims.items(), reverse=True)
            names = list(dict.fromkeys(claim["run"] for _, claim in claims if claim))
        if earlier := self._restarts.find(names[:_MOST_SEARCHED], starting):
            attempts.read_run(self._root, earlier.name)
            return Choice(earlier.name, earlier.attempt + 1)
        # A folder that holds only profiles is not a run yet, so the job may take it.
        if first in starting or {"run.json", "processes"}.intersection(self._root.names(first)):
            return Choice(f"{first}~{(taken[0][0] if taken else 1) + 1}", 1)
        return Choice(first, 1)
