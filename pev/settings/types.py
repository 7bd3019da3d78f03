"""The `harness` object of a settings file, as frozen structs."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from pev.errors import SettingsError
from pev.evidence.records.base import Risk

Trigger = Literal[
    "high_risk_tools", "write_tools", "shell", "browser", "external_api", "multi_tool_workflows"
]
Seconds = Annotated[float, Meta(gt=0, le=10 * 365 * 86400)]
Text = Annotated[str, Meta(min_length=1)]


def _about(text: str) -> Meta:
    return Meta(description=text)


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
        int, Meta(ge=0), _about("A call with more checks is refused. The built-in four are free.")
    ] = 20
    regression_categories: Annotated[
        tuple[str, ...], _about("Accepted for OpenClaw.NET's sake, and not supported.")
    ] = ()


class StoreSettings(Section, frozen=True, kw_only=True):
    url: Annotated[Text, _about("The path of the SQLite file, or `env:NAME`.")] = ".pev/pev.db"
    lease_seconds: Annotated[
        Seconds, _about("The silence after which a run's owner counts as dead.")
    ] = 15


class ApprovalSettings(Section, frozen=True, kw_only=True):
    timeout_seconds: Annotated[
        Seconds, _about("How long a request may go unanswered, and then an approval unused.")
    ] = 3600


class TimeoutSettings(Section, frozen=True, kw_only=True):
    check_seconds: Annotated[Seconds, _about("The deadline of each check.")] = 30
    policy_seconds: Annotated[
        Seconds, _about("The deadline of a tool's `risk`, `reads` or `writes` function.")
    ] = 5
    hosted_seconds: Annotated[
        Seconds, _about("From `begin` to `finish`, for a tool that has no `timeout`.")
    ] = 900


class ServerSettings(Section, frozen=True, kw_only=True):
    host: Annotated[Text, _about("Where `pev serve` listens.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535), _about("Its port; 0 takes any free one.")] = 8787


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
    command: Text | None = None
    secret: tuple[Text, ...] | str = ()
    timeout: Seconds | None = None
    retry_safe: bool | None = None


class Bounds(Section, frozen=True, kw_only=True):
    """Matches a number that is strictly above one limit, below another, or both."""

    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError('Give "above", "below" or both')
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError('No number is in this range. Make "above" less than "below"')


class Rule(Section, frozen=True, kw_only=True):
    effect: Annotated[Literal["allow", "ask", "deny"], _about("The strictest match wins.")]
    tool: Annotated[Text, _about("A glob on the tool's name.")] = "*"
    args: Annotated[
        dict[str, str | Bounds], _about("A glob or bounds for each argument; all must match.")
    ] = {}
    reason: Annotated[str | None, _about("Shown to the approver, or to the model.")] = None


class HarnessSettings(Section, frozen=True, kw_only=True):
    execution_mode: Annotated[
        Literal["normal", "supervised", "plan-execute-verify"],
        _about("`plan-execute-verify` turns PEV on."),
    ] = "normal"
    plan_execute_verify: PlanExecuteVerify = PlanExecuteVerify()
    store: StoreSettings = StoreSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    timeouts: TimeoutSettings = TimeoutSettings()
    server: ServerSettings = ServerSettings()
    tools: Annotated[
        dict[str, ToolSettings], _about("Declarations of tools, by name or glob.")
    ] = {}
    rules: Annotated[tuple[Rule, ...], _about("What to allow, ask about or deny.")] = ()


class Settings(HarnessSettings, frozen=True, kw_only=True):
    """The `harness` object, with what pev reads from around it. See `pev.settings.load`."""

    bind_address: str | None = None
    require_requester_match: bool = False
    file: str | None = None
    """The absolute path of the file that these came from."""
    directory: str | None = None
    """What relative paths are relative to."""
    notices: tuple[str, ...] = ()
    """Things in the file that are allowed but may not be meant."""

    @property
    def enabled(self) -> bool:
        return self.plan_execute_verify.enabled or self.execution_mode == "plan-execute-verify"

    def store_location(self) -> Path | str:
        """The SQLite file's absolute path, or a database server's URL."""
        url = from_environment(self.store.url, "store.url")
        if url == ":memory:" or "\0" in url:
            raise SettingsError("store.url: A store must be durable. Give the path of a file.")
        if "://" in url:
            return url
        return self.path(url)

    def path(self, text: str) -> Path:
        """A path from the settings, which may have been written on Windows."""
        return Path(self.directory or "", os.path.expanduser(text.replace("\\", "/"))).absolute()


def from_environment(value: str, key: str) -> str:
    """`value`, or the variable that it names as `env:NAME`."""
    if value[:4].casefold() != "env:":
        return value
    if found := os.environ.get(value[4:]):
        return found
    raise SettingsError(f"{key}: The environment variable {value[4:]} is not set. Set it.")
