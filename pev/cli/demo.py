"""`pev demo`."""

import asyncio
import json
import shlex
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

import click

import pev
from pev.cli.demo_agent import keep_working
from pev.cli.demo_scenes import CALL_SCENES, Stage, tell
from pev.cli.demo_task import task_and_report
from pev.cli.exits import REFUSED
from pev.cli.options import config_option
from pev.cli.output import say
from pev.cli.running import until_stopped
from pev.cli.serve import listen

_SETTINGS = {
    "harness": {
        "executionMode": "plan-execute-verify",
        "store": {"leaseSeconds": 3},
        "workspace": {"folder": "."},
        "rules": [
            {
                "tool": "write_file",
                "args": {"path": "*production*"},
                "effect": "ask",
                "reason": "Changes to production are reviewed.",
            },
            {"tool": "refund", "args": {"amount": {"above": 100}}, "effect": "ask", "approvals": 2},
        ],
        "budgets": [
            {"tool": "refund", "sum": "amount", "max": 200, "per": "session", "effect": "ask"}
        ],
    }
}
SCENES = {**CALL_SCENES, "A task is done when its checks say so, not the agent": task_and_report}
_SCENE_SECONDS = 60


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Work in this new or empty folder, and keep it.",
)
@click.option(
    "--serve", is_flag=True, help="Then keep agents at work, and print a link that signs in."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="With --serve. Default: any free port.",
)
@config_option
def demo(folder: Path | None, serve: bool, port: int | None) -> None:
    """Watch pev govern a scripted agent, on real files.

    The demo makes its own settings, and does not read yours.
    """
    if port is not None and not serve:
        raise click.UsageError("--port is for the console. Add --serve.")
    with ExitStack() as stack:
        if folder is None:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pev-demo-")))
        else:
            home = folder.absolute()
            home.mkdir(parents=True, exist_ok=True)
            if any(home.iterdir()):
                raise click.UsageError(f"{folder} is not empty. Give --dir a new or empty folder.")
        stack.enter_context(chdir(home))
        Path("pev.json").write_text(json.dumps(_SETTINGS, indent=2) + "\n")
        if not asyncio.run(_perform(home, folder, serve, port or 0)):
            raise click.exceptions.Exit(REFUSED)


async def _perform(home: Path, kept: Path | None, serve: bool, port: int) -> bool:
    async with pev.Harness("pev.json") as harness:
        stage = Stage(harness)
        say(
            "pev stands between an agent and its tools. Here the agent and the operator are",
            "scripted; the files, the store and the processes are real.",
            f"Working in {home}",
        )
        if failed := await _play(stage):
            say("", f"These scenes did not turn out as they should: {', '.join(failed)}.")
            return False
        say("", f"All {len(SCENES)} scenes turned out as they should.", "")
        if serve:
            await until_stopped(_serve(stage, home, port))
        elif kept:
            config = shlex.quote(str(kept / "pev.json"))
            say(f"See the records:   pev --config {config} runs")
        else:
            say("Keep the records:  pev demo --dir pev-demo")
        if not serve:
            say("Try the console:   pev demo --serve", "Govern your agent: pev init")
    return True


async def _play(stage: Stage) -> list[str]:
    """The numbers of the scenes that went wrong."""
    failed = []
    for number, (title, scene) in enumerate(SCENES.items(), 1):
        say("", f"{number}. {title}")
        try:
            async with asyncio.timeout(_SCENE_SECONDS):
                with pev.context(session_id="demo", actor_id="demo-agent"):
                    right = await scene(stage)
        except (pev.PevError, TimeoutError) as error:
            tell("error", str(error) or f"The scene took over {_SCENE_SECONDS} seconds.")
            right = False
        if not right:
            tell("WRONG", "This is not what should have happened.")
            failed.append(str(number))
    return failed


async def _serve(stage: Stage, home: Path, port: int) -> None:
    token = await stage.harness.create_token("demo-operator", "operator")

    def announce(url: str) -> None:
        say(
            "Now you are the operator. The agents keep working, and this link signs you in:",
            "",
            f"    {url.rstrip('/')}/#token={token}",
            "",
            "Or answer from another terminal:",
            "",
            f"    pev --config {shlex.quote(str(home / 'pev.json'))} pending --watch",
            "",
            "Press Ctrl-C to stop.",
        )

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(listen(stage.harness, None, port, announce))
        tasks.create_task(keep_working(stage.harness, stage.tools))
