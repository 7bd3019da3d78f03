"""The `harness` object of a settings file, as frozen structs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct
from msgspec.json import encode
from msgspec.structs import force_setattr

from pev.errors import SettingsError
from pev.evidence.decoding import nearest
from pev.evidence.limits import AMOUNT_DIGITS, BUDGETS
from pev.evidence.records.base import Kind, Risk
from pev.evidence.records.budgets import Per, exact_amount
from pev.evidence.records.ledger import Bounds
from pev.evidence.redaction import redact
from pev.settings.environment import check_system_text, from_environment
from pev.settings.patterns import checked_patterns
from pev.verifiers.waiting import StoredCheck

Trigger = Literal[
    "high_risk_tools", "write_tools", "shell", "browser", "external_api", "multi_tool_workflows"
]
WebhookEvent = Literal[
    "approval.requested",
    "approval.approved",
    "approval.expired",
    "run.verified",
    "run.failed",
    "run.escalated",
    "run.rejected",
    "run.cancelled",
    "run.rolled_back",
    "audit.checkpoint",
]
Seconds = Annotated[float, Meta(gt=0, le=10 * 365 * 86400)]
Text = Annotated[str, Meta(min_length=1)]
Globs = tuple[Text, ...] | str


def _about(text: str) -> Meta:
    return Meta(description=text)


def check_category(category: str | None) -> None:
    """Any text is a category, but a near miss of a trigger's would fail to set it off."""
    known = ("shell", "browser", "external_api")
    if category and category.lower() not in known and (guess := nearest(category, known, 0.8)):
        raise ValueError(
            f'The category "{category}" is not "{guess}". Mend it, or use another word'
        )


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class PlanExecuteVerify(Section, frozen=True, kw_only=True):
    enabled: Annotated[bool, _about("Turns PEV on.")] = False
    contract_required_for: Annotated[
        tuple[Trigger, ...], _about("A call that matches one of these is governed.")
    ] = get_args(Trigger)
    require_approval_for_risk: Annotated[
        tuple[Risk, ...], _about("A call of exactly one of these risks needs approval.")
    ] = ("high", "critical")
    create_evidence_bundles: Annotated[bool, _about("Gives each run a bundle.")] = True
    run_verification: Annotated[
        bool, _about("If false, no check runs, the result is returned and the run ends escalated.")
    ] = True
    auto_rollback_on_failed_verification: Annotated[
        bool, _about("Undoes a run whose verification failed.")
    ] = False
    max_plan_actions: Annotated[int, Meta(ge=1), _about("A longer plan is refused.")] = 20
    max_verification_steps: Annotated[
        int, Meta(ge=0), _about("A call with more checks is refused. Built-in checks do not count.")
    ] = 20
    regression_categories: Annotated[
        tuple[str, ...], _about("Accepted for OpenClaw.NET's sake, and not supported.")
    ] = ()


class StoreSettings(Section, frozen=True, kw_only=True):
    def __repr__(self) -> str:
        return f"StoreSettings(url={redact(self.url)!r}, lease_seconds={self.lease_seconds!r})"

    url: Annotated[
        Text, _about("The path of a SQLite file, a `postgresql://` URL, or `env:NAME`.")
    ] = ".pev/pev.db"
    lease_seconds: Annotated[
        Seconds, _about("A process that is silent for this long counts as dead.")
    ] = 15


class ApprovalSettings(Section, frozen=True, kw_only=True):
    timeout_seconds: Annotated[
        Seconds, _about("How long a request may go unanswered, and then an approval unused.")
    ] = 3600
    self_approval: Annotated[
        bool, _about("If false, a call's actor or sender cannot approve it.")
    ] = True


class TimeoutSettings(Section, frozen=True, kw_only=True):
    check_seconds: Annotated[Seconds, _about("The deadline of each check.")] = 30
    policy_seconds: Annotated[
        Seconds, _about("The deadline of a tool's `risk`, `reads` or `writes` function.")
    ] = 5
    hosted_seconds: Annotated[
        Seconds, _about("The time allowed from `begin` to `finish`, if the tool has no `timeout`.")
    ] = 900
    turn_seconds: Annotated[
        Seconds, _about("How long a call waits for another that is writing the same path.")
    ] = 900


class SnapshotSettings(Section, frozen=True, kw_only=True):
    folder: Annotated[
        Text | None,
        _about("Where snapshots go. By default beside a SQLite store, else `.pev/snapshots`."),
    ] = None
    max_bytes: Annotated[
        int, Meta(ge=0), _about("A call whose `writes` or workspace hold more cannot be undone.")
    ] = 256 * 1024 * 1024
    max_files: Annotated[
        int, Meta(ge=1), _about("The same limit, as a number of files and folders.")
    ] = 100_000


class WorkspaceSettings(Section, frozen=True, kw_only=True):
    folder: Annotated[
        Text | None, _about("The folder that the agent works in. Unset, nothing is captured.")
    ] = None
    ignore: Annotated[
        tuple[str, ...],
        _about("Further `.gitignore` patterns, for folders and large files to skip."),
    ] = ()

    def __post_init__(self) -> None:
        patterns = (line for line in self.ignore if line.strip() and not line.startswith("#"))
        force_setattr(self, "ignore", checked_patterns(patterns))
        if self.ignore and self.folder is None:
            raise ValueError('"ignore" has no effect without "folder". Add "folder": "."')


class SandboxSettings(Section, frozen=True, kw_only=True):
    read_only: Annotated[
        tuple[Text, ...], _about("Paths or globs that `pev.tools.shell` can only read.")
    ] = ()
    hidden: Annotated[
        tuple[Text, ...], _about("Paths or globs that appear empty in the sandbox.")
    ] = ()
    environment: Annotated[
        tuple[Text, ...], _about("Names or globs of further variables for the sandbox.")
    ] = ()

    def __post_init__(self) -> None:
        for key, paths in (("readOnly", self.read_only), ("hidden", self.hidden)):
            for path in paths:
                check_system_text(path, f"sandbox.{key}")
        if any("=" in name for name in self.environment):
            raise ValueError('"environment" takes names. Set the value in the agent\'s own process')


class TaskSettings(Section, frozen=True, kw_only=True):
    goal: Annotated[Text, _about("What the task is called.")] = "Claude Code session"
    may_change: Annotated[
        tuple[str, ...] | str | None,
        _about("`.gitignore` patterns for the paths that may change. Unset, any may."),
    ] = None
    verify: Annotated[tuple[StoredCheck, ...], _about("The checks that the work is done.")] = ()
    max_revisions: Annotated[
        int, Meta(ge=0, le=7), _about("How often in a row a failure is sent back to the model.")
    ] = 3

    def __post_init__(self) -> None:
        checked_patterns(self.may_change or ())
        if names := [name for check in self.verify for name in check.arguments()]:
            raise ValueError(f"A task has no argument {{{names[0]}}}. For text, double the braces")


class AuditSettings(Section, frozen=True, kw_only=True):
    key: Annotated[
        Text | None,
        _about("The signing key's file, or `env:NAME`. By default, a file beside the store."),
    ] = None
    checkpoint_seconds: Annotated[
        Seconds, _about("How often an open harness signs a checkpoint, if the journal has grown.")
    ] = 60


class ClaudeCodeSettings(Section, frozen=True, kw_only=True):
    approvals: Annotated[
        Literal["prompt", "operators"],
        _about("Whom the hook asks: Claude Code's user, or operators."),
    ] = "prompt"
    wait_seconds: Annotated[
        float,
        Meta(ge=0, le=86400),
        _about("How long the hook waits for operators before it parks the request."),
    ] = 45


class ServerSettings(Section, frozen=True, kw_only=True):
    host: Annotated[Text, _about("Where `pev serve` listens.")] = "127.0.0.1"
    port: Annotated[
        int, Meta(ge=0, le=65535), _about("The server's port. 0 takes any free one.")
    ] = 8787
    public_url: Annotated[
        Text | None, _about("The console's address as operators reach it, for links in webhooks.")
    ] = None


class ToolSettings(Section, frozen=True, kw_only=True):
    """The keywords of `Harness.tool`."""

    goal: str | None = None
    success_criteria: tuple[str, ...] | str = ()
    risk: Risk | None = None
    read_only: bool | None = None
    category: Text | None = None
    requires_approval: bool | None = None
    writes: tuple[Text, ...] | str = ()
    reads: tuple[Text, ...] | str = ()
    workspace: bool | None = None
    command: Text | None = None
    content: Text | None = None
    secret: tuple[Text, ...] | str = ()
    not_secret: tuple[Text, ...] | str = ()
    verify: tuple[StoredCheck, ...] = ()
    timeout: Seconds | None = None
    retry_safe: bool | None = None

    def __post_init__(self) -> None:
        check_category(self.category)


def globs_of(given: tuple[str, ...] | str | None) -> tuple[str, ...]:
    """A key that takes a list also takes one item alone."""
    return (given,) if isinstance(given, str) else given or ()


class Condition(Bounds, frozen=True, kw_only=True):
    """Matches a number by its bounds, or a value by whether the user named it."""

    in_intent: Annotated[
        bool | None, _about("Whether the value stands whole in what the user asked for.")
    ] = None

    def __post_init__(self) -> None:
        if self.in_intent is None:
            super().__post_init__()
        elif self.above is not None or self.below is not None:
            raise ValueError('Give "inIntent" or bounds, and not both')


class Selector(Section, frozen=True, kw_only=True):
    """Picks out calls. Each key that is given must match."""

    tool: Annotated[Text, _about("A glob on the tool's name.")] = "*"
    args: Annotated[
        dict[str, str | Condition], _about("A glob or a condition for each argument.")
    ] = {}
    paths: Annotated[Globs, _about("Globs on the paths that the call reads or writes.")] = ()
    command: Annotated[Globs, _about("Globs on each command in a shell tool's command line.")] = ()
    kinds: Annotated[
        tuple[Kind, ...] | Kind, _about("What each command in a shell tool's line does.")
    ] = ()
    actor: Annotated[Globs, _about("Globs on the context's `actor_id`.")] = ()
    channel: Annotated[Globs, _about("Globs on the context's `channel_id`.")] = ()
    sender: Annotated[Globs, _about("Globs on the context's `sender_id`.")] = ()

    def __post_init__(self) -> None:
        for key in ("paths", "command", "actor", "channel", "sender"):
            if not all(glob.strip() for glob in globs_of(getattr(self, key))):
                raise ValueError(f'"{key}" is empty. Give a glob, or leave the key out')


class Rule(Selector, frozen=True, kw_only=True):
    effect: Annotated[Literal["allow", "ask", "deny"], _about("The strictest match wins.")]
    reason: Annotated[str | None, _about("Shown to the approver, or to the model.")] = None
    approvals: Annotated[
        int, Meta(ge=1, le=100), _about("With `ask`: how many different people must agree.")
    ] = 1
    approvers: Annotated[Globs, _about("With `ask`: globs on the names of those who may.")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effect != "ask" and (self.approvals != 1 or self.approvers):
            raise ValueError('"approvals" and "approvers" need "effect": "ask"')


class Budget(Selector, frozen=True, kw_only=True):
    max: Annotated[float, _about("The most that the selected calls may come to.")]
    sum: Annotated[
        Text | None, _about("The argument to add up. Without it, calls are counted.")
    ] = None
    count: Annotated[
        Literal["calls", "failures"], _about("With `failures`, only the calls that failed count.")
    ] = "calls"
    per: Annotated[
        Per, _about("Each session, actor, sender or channel has a total of its own.")
    ] = "all"
    seconds: Annotated[
        Seconds | None, _about("A sliding window. Unset, a call counts for ever.")
    ] = None
    effect: Annotated[
        Literal["ask", "deny"], _about("What becomes of a call that does not fit.")
    ] = "deny"
    reason: Annotated[str | None, _about("Shown to the approver, and to the model.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            encode(self)  # its totals are stored under its keys
        except UnicodeError:
            raise ValueError("It holds text that is not valid Unicode. Remove that") from None
        if exact_amount(self.max) is None:
            raise ValueError(f'"max" must be 0 or more, with at most {AMOUNT_DIGITS} digits')
        if self.sum is None and self.max != int(self.max):
            raise ValueError('"max" counts calls. Give a whole number, or add "sum"')
        if self.sum is not None and self.count != "calls":
            raise ValueError('Give "sum" or "count", not both')


class Webhook(Section, frozen=True, kw_only=True):
    url: Annotated[Text, _about("Where to post, or `env:NAME`.")]
    secret: Annotated[
        Text | None, _about("`whsec_` and a base64 key, or `env:NAME`. Slack needs none.")
    ] = None
    events: Annotated[tuple[WebhookEvent, ...], _about("What to announce.")] = (
        "approval.requested",
        "approval.expired",
        "run.failed",
        "run.escalated",
    )
    format: Annotated[
        Literal["standard", "slack"], _about("JSON for programs, or a message for people.")
    ] = "standard"

    def __repr__(self) -> str:
        return f"Webhook(format={self.format!r})"  # a Slack URL is as secret as the key

    def target(self, key: str) -> tuple[str, bytes | None]:
        """The URL and the signing key. `key` is this webhook's place in the settings."""
        url = from_environment(self.url, f"{key}.url")
        if not re.fullmatch(r"https?://[^\s/?#]+\S*", url, re.IGNORECASE):
            raise SettingsError(f"{key}.url: Give an http:// or https:// URL.")
        if self.secret is None and self.format == "slack":
            return url, None
        secret = from_environment(self.secret or "", f"{key}.secret").strip()
        from base64 import b64decode

        with suppress(ValueError):
            signing_key = b64decode(secret.removeprefix("whsec_") + "==")
            if re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]+=*", secret) and len(signing_key) >= 16:
                return url, signing_key
        raise SettingsError(
            f"{key}.secret: Give whsec_ followed by a base64 key of at least 16 bytes, "
            "such as the output of `openssl rand -base64 32`."
        )


class HarnessSettings(Section, frozen=True, kw_only=True):
    execution_mode: Annotated[
        Literal["normal", "supervised", "plan-execute-verify"],
        _about("`plan-execute-verify` turns PEV on. The other two leave it off."),
    ] = "normal"
    observe: Annotated[
        bool, _about("Enforces nothing: each call runs, and its run says what would have happened.")
    ] = False
    plan_execute_verify: PlanExecuteVerify = PlanExecuteVerify()
    store: StoreSettings = StoreSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    timeouts: TimeoutSettings = TimeoutSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    workspace: WorkspaceSettings = WorkspaceSettings()
    sandbox: SandboxSettings = SandboxSettings()
    audit: AuditSettings = AuditSettings()
    claude_code: ClaudeCodeSettings = ClaudeCodeSettings()
    server: ServerSettings = ServerSettings()
    tools: Annotated[
        dict[str, ToolSettings], _about("Declarations of tools, by name or glob.")
    ] = {}
    task: Annotated[
        TaskSettings | None, _about("Makes each session of the Claude Code hook a task.")
    ] = None
    rules: Annotated[tuple[Rule, ...], _about("What to allow, ask about or deny.")] = ()
    budgets: Annotated[
        tuple[Budget, ...], Meta(max_length=BUDGETS), _about("Limits on counts, sums and failures.")
    ] = ()
    webhooks: Annotated[tuple[Webhook, ...], _about("Whom to tell when a run needs someone.")] = ()

    def selected_arguments(self, tool: str) -> Iterator[tuple[str, str]]:
        """Each argument that a rule or budget for this very tool names, after the key's place."""
        for section, selectors in (("rules", self.rules), ("budgets", self.budgets)):
            for index, selector in enumerate(selectors):
                if selector.tool.casefold() == tool.casefold():
                    for name in selector.args:
                        yield f"{section}[{index}].args", name.partition(".")[0]
                    if isinstance(selector, Budget) and selector.sum:
                        yield f"{section}[{index}].sum", selector.sum.partition(".")[0]
