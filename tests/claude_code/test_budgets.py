"""Budgets and pauses, as Claude Code meets them."""


async def test_a_call_over_budget_goes_to_the_prompt(open_harness, call):
    await open_harness(budgets=[{"tool": "WebFetch", "max": 1, "per": "session", "effect": "ask"}])
    first, second = (call("WebFetch", url=f"https://example.com/{n}") for n in range(2))
    assert await first.before() is None
    decision, why = await second.before()
    assert decision == "ask" and "allows 1 call of WebFetch for each session" in why


async def test_a_paused_agent_is_denied_and_cannot_resume_itself(harness, call):
    pause = await harness.pause(session_id="s1", reason="Wrong branch.")
    decision, why = await call("Bash", command="make").before()
    assert decision == "deny" and "Wrong branch." in why
    await harness.resume(pause.id)
    assert (await call("Bash", command=f"pev resume {pause.id}").before())[0] == "deny"
    assert await call("Bash", command="pev budgets").before() is None
