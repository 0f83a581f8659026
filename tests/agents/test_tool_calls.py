"""The actions as tools of a chat API."""

import json
from types import SimpleNamespace

import jsonschema
import pytest

import tegva
from tegva.errors import InputError


@pytest.fixture(scope="module")
def run():
    run = tegva.Simulation("attack", {"incidents.backup_missing": 0}, incident="sensor:reactor")
    while run.advance() and "is stale" not in run.view().text():
        pass
    return run


def call(name, **arguments):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def test_the_calls_that_the_schemas_allow_are_the_actions_that_the_mask_allows(run):
    view, read, refused = run.view(), set(), set()
    for tool in json.loads(json.dumps(view.tools())):
        name, schema = tool["function"]["name"], tool["function"]["parameters"]
        jsonschema.Draft202012Validator.check_schema(schema)
        for parameter, rule in schema["properties"].items():
            for value in rule.get("enum", ()):
                jsonschema.validate({parameter: value}, schema)
                try:
                    read.update(view.read_calls([call(name, **{parameter: value})]))
                except InputError:
                    refused.add((name, value))
    assert read == {name for name, allowed in zip(view.action_names, view.mask, strict=True) if allowed}
    on_backup = {("restore_primary", f"sensor:{group}") for group in tegva.vocabulary.GROUPS}
    assert refused == {("set_production", 1.0), *on_backup}
    assert view.tools() == tegva.Simulation("attack").view().tools()
    assert "secure_link" not in str(tegva.Simulation("stress").view().tools())


def test_calls_are_read_in_order_from_dicts_and_from_clients_objects(run):
    calls = [
        call("monitor", review_after_s=900),
        SimpleNamespace(function=SimpleNamespace(name="trace_link", arguments='{"target": "sensor:reactor"}')),
        {"type": "tool_use", "name": "set_production", "input": {"fraction": 0.9}},
    ]
    assert run.view().read_calls(calls) == ["monitor(900)", "trace_link(sensor:reactor)", "set_production(0.9)"]
    assert run.view().read_calls(None) == run.view().read_calls([call("nothing")]) == ["nothing"]


def test_a_call_of_wait_puts_the_policy_to_sleep():
    run = tegva.Simulation("stress", {"link_reports.when_up": 0}, incident=(), background=())
    run.submit(run.view().read_calls([call("wait", seconds=1000)]))
    assert run.advance() and run.time == pytest.approx(3600 + 1200, abs=2)


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([call("reboot")], "'reboot' is no tool. Choose from: trace_link"),
        ([call("restore_primary", target="sensor:reactor")], "cannot be used now"),
        ([call("trace_link", target=["reactor"])], "Choose from: sensor:feeds"),
        ([call("trace_link")], "cannot take the target None"),
        ([call("wait", seconds="long")], "number of seconds"),
        ([{"function": {"name": "monitor", "arguments": "{300"}}], "a JSON object of arguments"),
        ("trace_link", "a list of tool calls"),
    ],
)
def test_a_bad_call_is_explained(run, calls, words):
    with pytest.raises(InputError, match=words):
        run.view().read_calls(calls)
