"""Serve a small chat model on 127.0.0.1 as an OpenAI-compatible endpoint that always answers with one tool call.

    python scripts/studies/small_model_server.py HuggingFaceTB/SmolLM2-135M-Instruct 8080

It needs torch and transformers, which tegva does not. A model this small cannot write a call unaided, so each token is
drawn from those that continue a call which the schemas allow. It serves one request at a time, on one thread.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from operator import eq

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

WAITS = (300, 900, 1800, 3600)  # These stand in for a number that a schema leaves free.


class Model:
    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.cache, self.cached = DynamicCache(), []

    @torch.inference_mode()
    def next_logits(self, tokens: list[int]) -> torch.Tensor:
        """Return the logits of the next token. What the last sequence shares with this one is not computed again."""
        shared = sum(takewhile(bool, map(eq, self.cached, tokens[:-1])))
        if shared < len(self.cached):
            self.cache.crop(shared - len(self.cached))
        self.cached = tokens
        return self.network(torch.tensor([tokens[shared:]]), past_key_values=self.cache, logits_to_keep=1).logits[0, -1]

    def choose(self, messages: list[dict], calls: list[dict]) -> dict:
        """Return the call that the model writes, one token after another."""
        chat = [
            {
                "role": "user" if each["role"] == "tool" else each["role"],
                "content": " ".join(words(call["function"]) for call in each.get("tool_calls", ())) or each["content"],
            }
            for each in messages
        ]
        tokens = self.tokenizer.encode(
            self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        )
        left = [(self.tokenizer.encode(words(call)), call) for call in calls]
        while len(left) > 1:
            options = sorted({rest[0] for rest, _ in left})
            chances = self.next_logits(tokens)[options].softmax(0) if len(options) > 1 else torch.ones(1)
            tokens = [*tokens, options[torch.multinomial(chances, 1).item()]]
            left = [(rest[1:], call) for rest, call in left if rest[0] == tokens[-1]]
        return left[0][1]


def words(call: dict) -> str:
    """Return a call as the briefing spells an action."""
    return f"{call['name']}({''.join(map(str, json.loads(call['arguments']).values()))})"


def allowed_calls(tools: list[dict]) -> list[dict]:
    calls = []
    for function in (tool["function"] for tool in tools):
        properties = function["parameters"]["properties"].items()
        arguments = [{name: value} for name, rule in properties for value in rule.get("enum", WAITS)] or [{}]
        calls += [{"name": function["name"], "arguments": json.dumps(each)} for each in arguments]
    return calls


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = self.server.model.choose(request["messages"], allowed_calls(request["tools"]))
        print(
            f"{words(call)} after {len(self.server.model.cached)} tokens; {time.process_time():.0f} CPU-s", flush=True
        )
        message = {"role": "assistant", "tool_calls": [{"id": "call", "type": "function", "function": call}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    server = HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    server.model = Model(sys.argv[1])
    server.serve_forever()
