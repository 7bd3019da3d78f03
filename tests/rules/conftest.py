import pytest

from tests.rules import project


@pytest.fixture(autouse=True)
def _project(tmp_path, tmp_path_factory, monkeypatch):
    """The project's files, a home folder elsewhere, and a link `out` that leads there."""
    project.make(tmp_path)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    (tmp_path / "out").symlink_to(home)


@pytest.fixture
def outcome(tmp_path):
    """What these rules make of a call of high risk. Text is a shell line, which is never run."""

    def judged(rules, args, *, tool="tool", settings=None, **options):
        if isinstance(rules, dict):
            rules = [rules]
        if isinstance(args, str):
            args, options = {"command": args}, {"command": "command", **options}
        elif not options.get("read_only"):
            options = {"risk": "high", **options}
        return project.judged(tmp_path, {"rules": rules, **(settings or {})}, tool, args, options)

    return lambda *args, **keys: judged(*args, **keys).ruling.replace("ungoverned", "run")
