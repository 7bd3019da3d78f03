import json
import logging
from pathlib import Path

import jsonschema
import pytest

import pev
from pev.settings import load
from pev.settings.schema import json_schema
from pev.settings.types import PlanExecuteVerify
from tests.support import ROOT, outside_data

CLEAN = {
    "OpenClaw": {
        "harness": {
            "executionMode": "plan-execute-verify",
            "planExecuteVerify": {
                "enabled": True,
                "requireApprovalForRisk": ["medium"],
                "maxVerificationSteps": 7,
            },
            "rules": [{"tool": "rm*", "effect": "deny", "reason": "café, // not a comment,]"}],
        }
    }
}
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)


def loaded(data):
    Path("pev.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load("pev.json")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n"),
        "// one\n" + TEXT.replace("{\n", '{ /* "two",\n*/\n').replace(": 7", ": 7 // three"),
        ("// one\n" + TEXT).replace("\n", "\r"),
        TEXT.replace(": 7", ": 7, // x").replace('"medium"', '"medium",'),
        TEXT.replace(": 7", ': "7"').replace("true", '"True"'),
        TEXT.replace("harness", "HARNESS").replace("OpenClaw", "openclaw"),
        TEXT.replace("planExec", "PlanExec").replace("medium", "Medium").replace("deny", "DENY"),
        json.dumps(CLEAN["OpenClaw"]),
        json.dumps({"Logging": {"a": 1}, "OpenAI": {}, "$schema": "x", **CLEAN}),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_result(data):
    clean = loaded(TEXT)
    assert clean.plan_execute_verify.max_verification_steps == 7
    assert clean.rules[0].reason == "café, // not a comment,]"
    assert loaded(data) == clean


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '{"harness": {"planExecuteVerfy": {}}}',
            ["harness.planExecuteVerfy", "planExecuteVerify"],
        ),
        (
            '{"OpenClaw": {"harness": {"planExecuteVerify": {"enabeld": true}}}}',
            ["OpenClaw.harness.planExecuteVerify.enabeld", '"enabled"'],
        ),
        ('{"harness": {"store": {}, "Store": {}}}', ["harness.Store", "repeated"]),
        ('{"harness": {"store": {}, "store": {}}}', ["harness.store", "repeated"]),
        ('{"harness": {"tools": {"a": {}, "a": {}}}}', ["harness.tools.a", "repeated"]),
        ('{"harness": {}, "harness": {}}', ["repeated"]),
        ('{"harness": {}, "OpenClaw": {"harness": {}}}', ["Keep one"]),
        ('{"harnes": {}}', ['"harness"']),
        ('{"OpenClaw": {"hraness": {}}}', ["OpenClaw.hraness", '"harness"']),
        ('{"OpenClow": {}}', ['"OpenClaw"']),
        ('{"planExecuteVerify": {"enabled": true}}', ["inside"]),
        ('{"harness": {}, "rules": [{"effect": "deny"}]}', ["rules", "inside"]),
        ('{"pev": {"harness": {"executionMode": "plan-execute-verify"}}}', ["pev", "Move"]),
        ('{"OpenClaw:Harness:ExecutionMode": "plan-execute-verify"}', ["nested"]),
        ('{"harness": {"executionMode": "plan-execute"}}', ['mean "plan-execute-verify"']),
        ('{"harness": {"planExecuteVerify": {"enabled": "yes"}}}', ["true or false"]),
        ('{"harness": {"planExecuteVerify": {"enabled": null}}}', ["true or false"]),
        ('{"harness": {"planExecuteVerify": {"maxPlanActions": 0}}}', ["maxPlanActions", ">= 1"]),
        ('{"harness": {"planExecuteVerify": {"contractRequiredFor": ["shel"]}}}', ['"shell"']),
        ('{"harness": {"planExecuteVerify": {"requireApprovalForRisk": "high"}}}', ["a list"]),
        ('{"harness": {"store": {"leaseSeconds": NaN}}}', ["leaseSeconds", "number"]),
        ('{"harness": {"rules": [{"effect": "allow"}, {"effect": "dney"}]}}', ["rules[1].effect"]),
        (
            '{"harness": {"rules": [{"effect": "allow"}, {"tol": "x", "effect": "deny"}]}}',
            ["rules[1].tol", '"tool"'],
        ),
        ('{"harness": {"rules": [{"tool": "x"}]}}', ["rules[0]", "effect"]),
        ('{"harness": {"rules": [{"effect": "ask", "args": {"n": {}}}]}}', ["rules[0]", "above"]),
        ('{"harness": null}', ["object"]),
        ("[]", ["object"]),
        ("", ["line 1"]),
        ('/* a\nb */ {"harness":\n {,]}', ["line 3"]),
        ('{"harness": {}} /* open', ["line 1"]),
        (b'{"harness": {"rules": [{"reason": "caf\xe9"}]}}', ["UTF-8"]),
        pytest.param("[" * 100_000, ["nested"], id="deep"),
        pytest.param(" " * 2_000_000, ["limit"], id="huge"),
    ],
)
def test_a_mistake_is_an_error_that_says_where_and_what(text, said):
    with pytest.raises(pev.SettingsError) as caught:
        loaded(text)
    assert all(words in str(caught.value) for words in ["pev.json", *said]), caught.value


def test_no_file_is_an_error_and_not_an_open_gate(monkeypatch, tmp_path):
    with pytest.raises(pev.SettingsError, match="pev init"):
        pev.Harness()
    Path("pev.json").write_text("{}")
    assert not pev.Harness().settings.enabled
    monkeypatch.setenv("PEV_CONFIG", "elsewhere.json")
    with pytest.raises(pev.SettingsError, match="elsewhere"):
        pev.Harness()
    with pytest.raises(pev.SettingsError, match="cannot be read"):
        pev.Harness(tmp_path)


def test_a_struct_made_in_python_is_checked_too():
    typo = PlanExecuteVerify(enabled=True, require_approval_for_risk=("hihg",))
    with pytest.raises(pev.SettingsError, match="hihg"):
        pev.Harness(pev.Settings(plan_execute_verify=typo))
    assert pev.Harness(loaded(TEXT)).settings == loaded(TEXT)


@pytest.mark.parametrize(
    ("mode", "flag", "on", "warned"),
    [
        ("normal", False, False, False),
        ("supervised", None, False, False),
        (None, True, True, False),
        ("plan-execute-verify", None, True, False),
        ("plan-execute-verify", False, True, True),
        ("normal", True, True, True),
    ],
)
def test_either_switch_turns_it_on(mode, flag, on, warned, caplog):
    section = {"executionMode": mode} if mode else {}
    section |= {} if flag is None else {"planExecuteVerify": {"enabled": flag}}
    with caplog.at_level(logging.WARNING):
        assert pev.Harness({"harness": section}).settings.enabled is on
    assert ("disagree" in caplog.text) is warned


def test_regression_categories_are_reported_as_unsupported(caplog):
    pev.Harness({"harness": {"planExecuteVerify": {"regressionCategories": ["memory"]}}})
    assert "regressionCategories is unsupported" in caplog.text


def test_paths_are_relative_to_the_file(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/pev.json").write_text('{"harness": {"store": {"url": "data\\\\x.db"}}}')
    settings = load("etc/pev.json")
    monkeypatch.chdir("/")
    assert settings.store_location() == tmp_path / "etc/data/x.db"


def test_a_value_can_come_from_the_environment(monkeypatch, configure, tmp_path):
    path = configure(store={"url": "env:PEV_TEST_STORE"})
    with pytest.raises(pev.SettingsError, match="PEV_TEST_STORE is not set"):
        pev.Harness(path)
    monkeypatch.setenv("PEV_TEST_STORE", "other.db")
    assert pev.Harness(path).settings.store_location() == tmp_path / "other.db"


def test_openclaws_own_files_load_unchanged():
    on = load(outside_data("openclaw/settings.json"))
    assert on.enabled
    assert on.plan_execute_verify == PlanExecuteVerify(enabled=True)
    off = load(outside_data("openclaw/appsettings.Production.json"))
    assert (off.enabled, off.bind_address) == (False, "0.0.0.0")


def test_the_schema_refuses_a_typo():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"harness": {"stor": {}}}, json_schema())


@pytest.mark.parametrize(
    "path",
    sorted(set(ROOT.glob("config/*.json")) - set(ROOT.glob("config/*.schema.json"))),
    ids=str,
)
def test_each_example_loads_and_fits_the_schema(path):
    assert load(path).enabled
    jsonschema.validate(json.loads(path.read_text()), json_schema())
