"""The report of a session of the hook."""

from tests.claude_code.test_tasks import agent, harness  # noqa: F401
from tests.support import cli
from tests.tasks.project import BETTER, BROKEN, CLAIM


async def test_the_report_follows_the_story(agent):  # noqa: F811
    async def report():
        return (await cli("report", "s1")).stdout

    await agent.write("w/demo/dates.py", BROKEN)
    await agent.bash("rm NOTES.md")
    assert (await report()).startswith("## Failed")
    await agent.stop()
    text = await report()
    assert text.startswith("## Failed") and f"**The agent said:** `{CLAIM}`" in text
    assert "test_year_is_read" in text and "**deleted** `NOTES.md`" in text

    await agent.write("w/demo/dates.py", BETTER)
    await agent.bash("git checkout -- NOTES.md")
    await agent.stop()
    await agent.bash("git status")
    text = await report()
    assert text.startswith("## Verified") and "**Files:** modified `demo/dates.py`" in text
    await agent.write("w/demo/dates.py", BROKEN)
    text = await report()
    assert text.startswith("## Not finished") and "**files changed afterwards**" in text
