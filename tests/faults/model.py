"""What the manual says that a harness does, in a few lines and with none of its code.

Each method gives "ok", or the name of the error that is to be raised.
"""

from dataclasses import dataclass, field

TIMEOUT = 3600
REFUSED = "InvalidTransition"


@dataclass(frozen=True)
class Tool:
    asks: bool = False
    writes: bool = False
    """It puts its argument in the one file that there is."""
    refunds: bool = False


TOOLS = {
    "charge": Tool(refunds=True),
    "pay": Tool(asks=True),
    "write": Tool(writes=True),
    "edit": Tool(asks=True, writes=True),
}


@dataclass
class Run:
    call: tuple[str, str, str]
    """Tool, argument and call id."""
    status: str = "awaiting_approval"
    approved: bool = False
    needs_person: bool = False
    expires: int = 0
    shown: str | None = None
    """The file as its approver saw it."""
    void: bool = False
    heard: bool = False
    conduct: str | None = None
    """What its tool did: `returns`, `raises` or `cannot tell`."""
    overwrote: str | None = None
    found_wanting: bool = False
    """Its check has failed. That stands until the check passes."""
    resolution: str | None = None
    unknown: bool = False

    @property
    def tool(self):
        return TOOLS[self.call[0]]


@dataclass
class Grant:
    tool: str
    expires: int
    revoked: bool = False


@dataclass
class Model:
    now: int = 0
    file: str | None = None
    runs: list[Run] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    effects: list[tuple[str, str]] = field(default_factory=list)

    def call(self, call, conduct, check):
        run = next((run for run in reversed(self.runs) if run.call == call), None)
        in_doubt = any(other.unknown and other.call[:2] == call[:2] for other in self.runs)
        granted = any(grant.tool == call[0] for grant in self.live_grants())
        if run is None or (run.void and run.heard):
            run = Run(call, needs_person=in_doubt, expires=self.now + TIMEOUT, shown=self.file)
            self.runs.append(run)
            if not (run.tool.asks or in_doubt):
                return self._start(run, conduct, check)
        if run.status != "awaiting_approval":
            run.heard = True
            return self._repeat(run)
        if not (run.approved or (granted and not run.needs_person and not in_doubt)):
            return "ApprovalPending"
        if run.tool.writes and run.shown != self.file:
            run.status, run.void, run.heard = "rejected", True, True
            return "Rejected"
        run.approved = True
        return self._start(run, conduct, check)

    def _start(self, run, conduct, check):
        self.effects.append(run.call[:2])
        run.conduct, run.unknown = conduct, conduct == "cannot tell"
        if run.tool.writes:
            run.overwrote, self.file = self.file, run.call[1]
        self._judge(run, None if run.unknown else check)
        return "ConnectionError" if conduct == "raises" else self._repeat(run)

    def _judge(self, run, check):
        run.found_wanting = check == "fails" or (check == "breaks" and run.found_wanting)
        if run.conduct == "cannot tell" and run.resolution is None:
            run.status = "escalated"
        elif run.conduct == "raises" or run.resolution == "failed" or run.found_wanting:
            run.status = "failed"
            run.unknown = run.conduct == "raises" and check == "passes" and not run.resolution
        else:
            run.status = "verified" if check == "passes" else "escalated"

    def _repeat(self, run):
        no_result = run.status == "verified" and run.conduct == "cannot tell"
        if run.conduct == "raises" or run.status == "rolled_back" or no_result:
            return "AlreadyRan"
        endings = {"verified": "ok", "failed": "VerificationFailed"}
        return endings.get(run.status, run.status.capitalize())

    def approve(self, run):
        if run.status != "awaiting_approval" or run.approved:
            return REFUSED
        run.approved, run.expires = True, self.now + TIMEOUT
        return "ok"

    def reject(self, run):
        return REFUSED if run.approved else self._end(run, "rejected")

    def cancel(self, run):
        return self._end(run, "cancelled")

    def _end(self, run, status):
        if run.status != "awaiting_approval":
            return REFUSED
        run.status = status
        return "ok"

    def verify(self, run, check):
        if run.status not in ("verified", "failed", "escalated"):
            return REFUSED
        self._judge(run, check)
        return "ok"

    def resolve(self, run, outcome):
        if run.status != "escalated" and not run.unknown:
            return REFUSED
        run.status = run.resolution = outcome
        run.unknown = False
        return "ok"

    def rollback(self, run):
        if run.status in ("awaiting_approval", "rolled_back"):
            return REFUSED
        if run.conduct is None or not (run.tool.writes or run.tool.refunds):
            return "RollbackRefused"
        if run.tool.refunds:
            self.effects.append(("refund", run.call[1]))
        elif run.overwrote != run.call[1]:
            if self.file not in (run.overwrote, run.call[1]):
                return "RollbackConflict"
            self.file = run.overwrote
        run.status, run.unknown = "rolled_back", False
        return "ok"

    def live_grants(self):
        return [grant for grant in self.grants if not grant.revoked and grant.expires > self.now]

    def revoke(self, grant):
        if grant.revoked or grant.expires <= self.now:
            return REFUSED
        grant.revoked = True
        return "ok"

    def wait(self, seconds):
        self.now += seconds
        for run in self.runs:
            if run.status == "awaiting_approval" and run.expires <= self.now:
                run.status, run.void = "rejected", True
