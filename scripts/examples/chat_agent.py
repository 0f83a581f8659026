"""A language-model agent for any OpenAI-compatible endpoint. It needs `pip install openai`.

export AGENT_URL=http://127.0.0.1:8080/v1 AGENT_MODEL=my-model  # and AGENT_KEY, if the endpoint wants one
tegva play stress --policy scripts/examples/chat_agent.py:agent --episodes 20 --concurrency 8 --keep kept
tegva evaluate BUILD --policy scripts/examples/chat_agent.py:agent --concurrency 8
"""

import os
from functools import cache

from openai import AsyncOpenAI

from tegva.errors import InputError

if not {"AGENT_URL", "AGENT_MODEL"} <= os.environ.keys():
    raise InputError("Set AGENT_URL and AGENT_MODEL to the endpoint's address and the model's name.")
URL, MODEL = os.environ["AGENT_URL"], os.environ["AGENT_MODEL"]
LONGEST_CHAT = int(os.environ.get("AGENT_CHAT_CHARACTERS", 40_000))  # A longer chat starts again from the whole text.
TRIES = 3  # This is how often the model may answer at one wake-up.


@cache
def client():
    """Return the client, which tries again after a lost connection, a rate limit or a server's error."""
    return AsyncOpenAI(base_url=URL, api_key=os.environ.get("AGENT_KEY", "none"), max_retries=6)


async def agent(view):
    view.wake_at_news(or_in=3600)  # The model may choose another time, by calling `wait`.
    chat = view.notes.setdefault("chat", [])
    if len(str(chat)) > LONGEST_CHAT:
        chat.clear()
    chat.append({"role": "user", "content": view.text(since=view.notes["seen"] if chat else None)})
    view.notes["seen"] = view
    for _ in range(TRIES):
        messages = [{"role": "system", "content": view.briefing()}, *chat]
        request = {"model": MODEL, "messages": messages, "tools": view.tools(), "tool_choice": "required"}
        message = (await client().chat.completions.create(**request)).choices[0].message
        words = message.content or ""
        view.attach_note(words)
        calls = [call.model_dump(include={"id", "type", "function"}) for call in message.tool_calls or ()]
        try:
            if not calls:
                raise InputError("Answer by calling the tools.")
            move = view.read_calls(calls)
        except InputError as error:  # The bad calls stay out of the chat, since some servers refuse to read them.
            view.attach_note(error)
            chat += [
                {"role": "assistant", "content": words or "(a bad call)"},
                {"role": "user", "content": f"Not submitted. {error}"},
            ]
            continue
        chat.append({"role": "assistant", "content": words, "tool_calls": calls})
        chat += [{"role": "tool", "tool_call_id": call["id"], "content": "Submitted."} for call in calls]
        return move
    return "no usable tool call"  # tegva counts this as doing nothing, and reports it.


agent.policy_version = f"{MODEL} at {URL}, {LONGEST_CHAT} characters, prompt 1"  # Change it with the code, for --keep.
