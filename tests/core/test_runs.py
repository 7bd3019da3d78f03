"""A call's way through a run, and what decides whether it is governed at all."""

import asyncio
import inspect
import os
import pickle
import threading

import pytest

import pev
from tests.support import last_run, statuses


async def test_a_call_leaves_a_run_a_contract_a_bundle_and_a_journal(harness):
    async def is_there(call):
        return os.path.exists(call.args["path"]) and call.result == "done"

    @harness.tool(
        goal="Write {path} {unknown}",
        success_criteria=["{path} holds {text}"],
        writes=["path"],
        verify=[is_there],
    )
    async def write(path, text="{path}"):
        """Writes."""
        with open(path, "w") as file:
            file.write(text)
        return "done"

    with pev.context(session_id="s", actor_id="a"), pev.context(channel_id="c", sender_id="u"):
        assert await write("n.md") == "done"

    run = await last_run(harness)
    assert (run.status, run.decision, run.tool_ran) == ("verified", "proceed", "yes")
    assert (run.source_session_id, run.actor_id, run.channel_id, run.sender_id) == tuple("sacu")
    assert (run.goal, run.arguments) == ("Write n.md {unknown}", {"path": "n.md", "text": "{path}"})
    assert run.verification.effect_checked and run.completed_at_utc and not run.warnings
    assert set(statuses(run).values()) == {"passed"}
    contract = await harness.contract(run.harness_contract_id)
    assert (contract.status, contract.success_criteria) == ("verified", ["n.md holds {path}"])
    assert [resource.path for resource in contract.write_set] == [os.path.abspath("n.md")]
    bundle = await harness.bundle(run.evidence_bundle_id)
    assert (bundle.harness_contract_id, bundle.confidence) == (contract.id, "high")
    assert [check.id for check in bundle.checks] == list(statuses(run))
    assert [entry.event.states for entry in await harness.journal(subject=run.id)] == [
        ["planned", "executing"],
        ["verifying"],
        ["verified"],
    ]
    assert (write.__name__, write.__doc__) == ("write", "Writes.")
    assert str(inspect.signature(write)) == "(path, text='{path}')"
    assert inspect.iscoroutinefunction(write)


async def test_a_bare_tool_is_verified_on_its_own_word_and_the_run_says_so(harness):
    await harness.execute("bare", {}, lambda: 1)
    run = await last_run(harness)
    assert (run.status, run.risk_level, run.verification.effect_checked) == (
        "verified",
        "medium",
        False,
    )
    assert statuses(run)["contract_completeness"] == "warning"
    assert "effect was not checked" in run.verification.summary
    assert len(await harness.journal()) == 2


async def test_the_tools_exception_propagates_unchanged_once_recorded(harness):
    error = TimeoutError("upstream")

    @harness.tool
    async def breaks():
        raise error

    with pytest.raises(TimeoutError) as caught:
        await breaks()
    assert caught.value is error
    run = await last_run(harness)
    assert (run.status, run.reason_code, run.decision) == ("failed", "tool_failed", "revise_plan")
    assert run.outcome.error == "TimeoutError: upstream"


TRIGGERS = {
    "high_risk_tools": ({"risk": "critical", "read_only": True}, 1),
    "write_tools": ({}, 1),
    "shell": ({"category": "shell", "risk": "low", "read_only": True}, 1),
    "browser": ({"category": "Browser", "read_only": True}, 1),
    "external_api": ({"category": "external_api", "read_only": True}, 1),
    "multi_tool_workflows": ({"read_only": True}, 2),
}


@pytest.mark.parametrize("trigger", TRIGGERS)
async def test_each_trigger_governs_its_own_calls_and_no_others(open_harness, trigger):
    harness = await open_harness(
        planExecuteVerify={"contractRequiredFor": [trigger], "requireApprovalForRisk": []}
    )
    for name, (options, count) in TRIGGERS.items():

        @harness.tool(name=name, **options)
        async def tool():
            return "ran"

        with pev.context(tool_call_count=count):
            assert await tool() == "ran"
    assert [run.tool_name for run in await harness.runs()] == [trigger]


@pytest.mark.parametrize(
    ("options", "risk"),
    [({}, "medium"), ({"read_only": True}, "low"), ({"category": "shell"}, "high")],
)
async def test_default_risks_owe_nothing_to_the_name(open_harness, options, risk):
    harness = await open_harness(planExecuteVerify={"requireApprovalForRisk": []})
    with pev.context(tool_call_count=2):
        await harness.execute("delete_everything", {}, lambda: None, **options)
    assert (await last_run(harness)).risk_level == risk


async def test_approval_is_needed_even_where_no_trigger_matches(open_harness):
    harness = await open_harness(
        planExecuteVerify={"contractRequiredFor": [], "requireApprovalForRisk": ["medium"]}
    )
    with pev.context(wait=False):
        for options in ({}, {"risk": "low", "requires_approval": True}):
            with pytest.raises(pev.ApprovalPending):
                await harness.execute("tool", {}, pytest.fail, **options)
        assert await harness.execute("tool", {}, lambda: "ran", risk="high") == "ran"


async def test_without_bundles(open_harness):
    harness = await open_harness(planExecuteVerify={"createEvidenceBundles": False})
    await harness.execute("tool", {}, lambda: None)
    run = await last_run(harness)
    assert (run.status, run.evidence_bundle_id, await harness.bundles()) == ("verified", None, [])


async def test_without_verification_the_result_is_returned_but_not_called_verified(open_harness):
    harness = await open_harness(planExecuteVerify={"runVerification": False})
    with pev.context(call_id="c"):
        for _ in range(2):
            assert await harness.execute("tool", {}, lambda: 5, verify=[pytest.fail]) == 5
    (run,) = await harness.runs()
    assert (run.status, run.verification.status) == ("escalated", "skipped")
    assert await harness.execute("tool", {}, lambda: 6) == 6


async def test_off_means_no_file_thread_or_task(tmp_path):
    threads, tasks = threading.active_count(), len(asyncio.all_tasks())
    harness = pev.Harness({"harness": {"rules": [{"effect": "deny"}]}})
    anything = object()

    @harness.tool(risk="critical", verify=[pytest.fail])
    async def echo(value):
        return value

    @harness.tool(risk="critical")
    def sync_echo(value):
        return value

    async with harness:
        assert await echo(anything) is anything
        assert sync_echo(anything) is await sync_echo.aio(anything) is anything
        assert await harness.execute("x", {"value": anything}, echo) is anything
        assert await harness.finish(await harness.begin("x", {})) is None
        assert threading.active_count() <= threads and len(asyncio.all_tasks()) == tasks
    assert not list(tmp_path.iterdir())


def test_importing_pev_loads_nothing_heavy(spawn):
    process = spawn("import pev, sys; print(*{name.split('.')[0] for name in sys.modules})")
    loaded = set(process.stdout.read().split())
    assert "pev" in loaded
    assert not loaded & {"aiohttp", "click", "rich", "tree_sitter", "cryptography", "pydantic"}
    assert not loaded & {"opentelemetry", "prometheus_client", "asyncpg", "psycopg"}


def test_a_harness_that_nobody_opened_works_across_loops_and_lets_the_process_exit(
    spawn, configure
):
    configure(timeouts={"checkSeconds": 0.1})
    process = spawn("""
        import asyncio, sys, time, pev
        sys.stderr = sys.stdout
        harness = pev.Harness()
        add = harness.tool(lambda a, b: a + b, name="add")
        print(asyncio.run(add.aio(1, 2)), asyncio.run(add.aio(3, 4)), add(5, 6))
        try:
            asyncio.run(harness.execute("t", {}, dict, verify=[lambda call: time.sleep(999)]))
        except pev.Escalated:
            print(len(asyncio.run(harness.runs())))
    """)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("3 7 11\n4\n", 0)


async def test_a_sync_tool_stays_sync_and_on_its_callers_thread(harness):
    @harness.tool
    def where():
        asyncio.run(asyncio.sleep(0))
        return threading.get_ident()

    with pytest.raises(RuntimeError, match=r"await where\.aio"):
        where()
    assert await harness.runs() == []
    assert await asyncio.to_thread(lambda: where() == threading.get_ident())
    assert await where.aio() != threading.get_ident()
    assert [run.status for run in await harness.runs()] == ["verified"] * 2


async def test_an_ungoverned_sync_call_is_fine_on_a_loop(harness):
    peek = harness.tool(lambda: "seen", name="peek", read_only=True)
    judged = harness.tool(lambda: "seen", name="judged", read_only=True, risk=lambda call: "low")
    assert (peek(), judged(), await harness.runs()) == ("seen", "seen", [])


async def test_methods_and_every_kind_of_parameter(harness):
    class Tools:
        @harness.tool
        def join(self, first, /, *rest, sep="-", **more):
            return sep.join([first, *rest, *more.values()])

    assert await Tools().join.aio("a", "b", last="c") == "a-b-c"
    recorded = (await last_run(harness)).arguments
    assert recorded == {"first": "a", "rest": ["b"], "sep": "-", "last": "c"}
    assert await asyncio.to_thread(Tools().join, "a", first="z") == "a-z"
    assert (await last_run(harness)).arguments == {"first": "a", "sep": "-", "**first": "z"}


async def test_a_sync_tool_that_returns_a_coroutine_is_not_called_a_success(harness):
    lazy = harness.tool(lambda: asyncio.sleep(0, "slept"), name="lazy")
    assert await lazy.aio() == "slept"
    with pytest.raises(TypeError, match="async def"):
        await asyncio.to_thread(lazy)
    assert (await last_run(harness)).status == "failed"


async def test_calls_inside_a_tool_do_not_inherit_its_call_id(harness):
    counts = []

    @harness.tool
    async def inner():
        counts.append(1)

    @harness.tool
    async def outer():
        await inner()
        await inner()

    with pev.context(session_id="s", call_id="c"):
        await outer()
    assert len(counts) == 2 and len(await harness.runs(source_session_id="s")) == 3


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"secret": ["pasword"]}, "no argument pasword"),
        ({"writes": "pth"}, "no argument pth"),
        ({"risk": "hihg"}, "risk must be"),
        ({"require_approval": True}, "nearest is requires_approval"),
        ({"timeout": 0}, "positive"),
        ({"verify": ["text"]}, "list of checks"),
        ({"read_only": True, "writes": ["path"]}, "cannot have writes"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        pev.Harness({}).tool(**options)(lambda path, password: None)


def test_a_generator_cannot_be_a_tool():
    with pytest.raises(TypeError, match="generator"):
        pev.Harness({}).tool(lambda: (yield))


async def test_lists_filter_and_page(harness):
    for index in range(7):
        with pev.context(session_id=f"s{index % 2}"):
            await harness.execute("tool", {"index": index}, lambda index: None)
    seen, cursor = [], None
    while True:
        page = await harness.runs(source_session_id="s0", status="Verified", limit=3, cursor=cursor)
        seen += [run.arguments["index"] for run in page]
        if not (cursor := page.next_cursor):
            break
    assert seen == [6, 4, 2, 0]
    assert await harness.runs(tool_name="' OR 1=1 --") == []
    for bad in ({"status": "done"}, {"limit": 0}, {"cursor": "x"}, {"created_from_utc": "soon"}):
        with pytest.raises(pev.InvalidInput, match=next(iter(bad))):
            await harness.runs(**bad)
    with pytest.raises(pev.NotFound):
        await harness.run("pev_nothing")


async def test_a_run_error_survives_pickling(harness):
    with pytest.raises(pev.VerificationFailed) as caught:
        await harness.execute("tool", {}, lambda: 3, verify=[lambda call: False])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.run, copy.result) == (str(caught.value), caught.value.run, 3)
