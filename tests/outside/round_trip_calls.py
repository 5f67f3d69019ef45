"""Usage: round_trip_calls.py CHECKPOINT TEMPLATE...

Renders an assistant's tool calls with each template, has the model write that text under
--choice, and holds what --parse-tool-calls finds against the calls.  A template that writes no
calls is passed over.
"""

import json
import os
import subprocess
import sys

ARGUMENTS = {
    "word": 'it\'s "é" <b>\\n\n two, {lines}',
    "digits": "12",
    "count": -2.5,
    "all": False,
    "area": {"near": [1, "a", True]},
}
KINDS = {str: "string", float: "number", bool: "boolean", dict: "object"}
PROPERTIES = {key: {"type": KINDS[type(v)], "description": "A"} for key, v in ARGUMENTS.items()}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": []}
FUNCTION = {"name": "look_up", "description": "Finds.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
ASK = {"role": "user", "content": "Zqx"}


def run(command, records, *options):
    lines = "".join(json.dumps(record) + "\n" for record in records).encode()
    done = subprocess.run(
        [command, "-c", sys.argv[1], "--allow-errors", *options],
        input=lines,
        capture_output=True,
        env=os.environ | {"SOURCE_DATE_EPOCH": "0"},
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def conversation(calls):
    listed = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": "look_up", "arguments": a}}
        for i, a in enumerate(calls)
    ]
    return {"messages": [ASK, {"role": "assistant", "tool_calls": listed}], "tools": TOOLS}


def requests(template):
    """A request row for one call and one for two, with the reply as its one choice."""
    wanted = [[ARGUMENTS], [{}, ARGUMENTS]]
    options = ["--chat-template", template]
    opened = run("align-tokenize", [{"messages": [ASK], "tools": TOOLS}], *options)
    closed = run("align-tokenize", map(conversation, wanted), *options, "--score-rolling")
    for calls, row in zip(wanted, closed, strict=False):
        if "prompt" not in row or not opened or "prompt" not in opened[0]:
            continue
        before, whole = (part["prompt"].rpartition("Zqx")[2] for part in (opened[0], row))
        reply = whole[len(os.path.commonprefix([before, whole])) :]
        reply = (
            whole[whole.rindex("<", 0, len(whole) - len(reply)) :]
            if is_cut(whole, reply)
            else reply
        )
        calls = calls[: reply.count("look_up")]  # gpt-oss writes only the first
        if calls:
            params = {"choice": reply, "parse_tool_calls": True}
            record = {"tools": TOOLS, "params": params, "calls": calls, "template": template}
            yield opened[0] | {"prompt_ids": [1], "input": record}


def is_cut(whole, reply):
    """Whether the prompt's last tag only starts as the reply's first does."""
    start = whole[: len(whole) - len(reply)]
    return start.rfind("<") > start.rfind(">")


def main():
    rows = [row for template in sys.argv[2:] for row in requests(template)]
    rows = [row | {"index": i} for i, row in enumerate(rows)]
    results = run("align-generate", rows, "--bare", "--device", "cpu", "--max-new-tokens", "2000")
    failed = set()
    for row in results:
        found = [call["function"] for call in row["tool_calls"]]
        found = [(call["name"], json.loads(call["arguments"])) for call in found]
        if found != [("look_up", arguments) for arguments in row["input"]["calls"]]:
            failed.add(row["input"]["template"])
            print(row["input"]["template"], repr(row["input"]["params"]["choice"]), found)
    n_templates = len({row["input"]["template"] for row in results})
    print(f"{n_templates} templates write calls, and those of {len(failed)} are misread")
    assert results and len(results) == len(rows) and not failed


main()
