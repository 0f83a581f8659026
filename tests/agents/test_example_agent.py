"""The example agent, against a stand-in for a model's server on loopback."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import tegva
from tegva.cli import main
from tegva.errors import InputError
from tegva.user_code.loading import load_function

AGENT = f"{Path(__file__).parents[2] / 'scripts' / 'examples' / 'chat_agent.py'}:agent"
SHORT = ["--set", "incidents.duration=3600", "--rule", "do_nothing"]


def trace_once(request):
    """Reply as a model that traces the reactor's link when that becomes a candidate, and otherwise waits."""
    text = next(each["content"] for each in reversed(request["messages"]) if each["content"].startswith("It is"))
    if re.search(r"(Candidates|New candidates):(\n- .*)*\n- trace_link\(sensor:reactor\)", text):
        return [("trace_link", {"target": "sensor:reactor"})]
    names = [tool["function"]["name"] for tool in request["tools"]]
    return [("wait", {"seconds": 1800})] if "wait" in names else [("nothing", {})]


def the_same_without_a_server(view):
    text, view.notes["seen"] = view.text(since=view.notes.get("seen")), view
    view.wake_at_news(3600)
    calls = trace_once({"messages": [{"content": text}], "tools": view.tools()})
    return view.read_calls([{"name": name, "arguments": arguments} for name, arguments in calls])


class StandIn(BaseHTTPRequestHandler):
    """Answers with the server's `mishaps` first: an HTTP status, or some calls. After those it follows `trace_once`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
        reply = self.server.mishaps.pop(0) if self.server.mishaps else trace_once(request)
        status, calls = (reply, []) if isinstance(reply, int) else (200, reply)
        tool_calls = [
            {"id": f"call{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for number, (name, arguments) in enumerate(calls)
        ]
        message = {"role": "assistant", "content": "My reasons.", "tool_calls": tool_calls or None}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(status)
        for header in (("Content-Type", "application/json"), ("Content-Length", len(body)), ("Retry-After-Ms", 1)):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.mishaps = [], []
        monkeypatch.setenv("AGENT_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("AGENT_MODEL", "stand-in")
        monkeypatch.setenv("OPENAI_API_KEY", "a key for another service")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("AGENT_KEY", raising=False)
        monkeypatch.setattr(sys, "path", list(sys.path))  # --policy adds its file's folder
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def results_of(capsys, *arguments):
    main([*map(str, arguments), "--policy", AGENT, "--json"])
    return json.loads(capsys.readouterr().out)


def test_it_plays_through_errors_and_bad_calls_and_resumes(server, tmp_path, capsys):
    server.mishaps += [429, 503, [("trace_link", {"target": "the reactor"})], []]
    command = (
        "play",
        "stress",
        *SHORT,
        "--first-seed",
        500011,
        "--episodes",
        3,
        "--concurrency",
        3,
        "--keep",
        tmp_path,
    )
    results = results_of(capsys, *command)
    expected = tegva.benchmark.play(
        "stress",
        rules=[],
        policies={"agent": the_same_without_a_server},
        overrides={"incidents.duration": 3600},
        first_seed=500011,
        episodes=3,
    )
    assert results["episode_costs"]["agent"] == expected["episode_costs"]["agent"]
    assert results["tool_use"]["agent"]["trace_link"] > 0 and results["unusable"] == []

    requests, briefing = (
        list(server.requests),
        tegva.Simulation("stress", {"incidents.duration": 3600}, monitor_silences=False).view().briefing(),
    )
    assert {(each["path"], each["model"], each["key"], each["messages"][0]["content"]) for each in requests} == {
        ("/v1/chat/completions", "stand-in", "Bearer none", briefing)
    }
    assert any("Choose from: sensor:feeds" in each["messages"][-1]["content"] for each in requests)
    for request in requests:  # A real endpoint refuses a chat in which a call has no reply.
        called = [call["id"] for message in request["messages"] for call in message.get("tool_calls", ())]
        assert called == [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]

    assert results_of(capsys, *command)["episode_costs"] == results["episode_costs"]
    assert server.requests == requests


def test_a_model_that_never_calls_a_tool_is_reported(server, capsys):
    server.mishaps += [[]] * 3
    results = results_of(capsys, "play", "stress", *SHORT, "--episodes", 1)
    assert [each["policy"] for each in results["unusable"]] == ["agent"]


def test_it_is_scored_on_stored_decisions_with_one_call_each(server, stress_build, saved_rules, results, capsys):
    scored = results_of(capsys, "evaluate", stress_build, "--load", saved_rules, "--concurrency", 4)
    decisions = list(tegva.open(stress_build).val)
    assert sorted(each["messages"][1]["content"] for each in server.requests) == sorted(
        each.text() for each in decisions
    )
    regrets = []
    for decision in decisions:
        costs = {each.action: each.labels["J_belief"] for each in decision.candidates}
        regrets.append(costs.get("trace_link(sensor:reactor)", costs["monitor(300)"]) - min(costs.values()))
    assert scored["regret"]["agent"]["belief"]["all"]["mean"] == pytest.approx(sum(regrets) / len(regrets), rel=1e-5)


def test_without_an_endpoint_it_says_what_to_set(monkeypatch):
    monkeypatch.delenv("AGENT_URL", raising=False)
    with pytest.raises(InputError, match=r"Cannot load the policy .*\. Set AGENT_URL .* name\.$"):
        load_function("policy", AGENT)
