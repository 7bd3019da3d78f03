"""A short round of `python -m tests.faults.crash.spending`."""

from tests.faults.crash import spending


def test_killed_processes_neither_pass_a_budget_nor_are_refused_within_it(store_settings):
    faults, counts = spending.run(1, url=store_settings.get("store", {}).get("url", "pev.db"))
    assert faults == [] and counts["started"] and counts["rejected"]


def test_the_check_finds_a_budget_that_is_too_loose_or_too_tight(monkeypatch):
    monkeypatch.setattr(spending, "PROCESSES", 3)
    money, calls = spending.BUDGETS
    # The round ends after 50 payments of 12 on average, so this limit is sure to be reached.
    faults, _ = spending.run(0, budgets=[{**money, "max": 200}, {**calls, "max": 99}])
    assert any("rejected, and fits" in fault for fault in faults)
    monkeypatch.setitem(spending.MOST, "session", 50)
    faults, _ = spending.asyncio.run(spending.judge("pev.db", spending.Book("book")))
    assert any("was paid" in fault for fault in faults)
    assert any("started, and is over" in fault for fault in faults)
