"""Holds the chat prompts of align-tokenize against transformers' apply_chat_template.

An operand is a checkpoint folder, or a template file to use with --tokenizer. A template agrees
when every conversation, under every setting, gives the same text or is refused by both. For a
conversation in a stored form, that may also be the text of the conversation that it means, and has
to be if the template misreads the form.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from itertools import product

from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

EPOCH = 1709622489
AWKWARD = " \u3000héllo \"q\" 'a' <b> & \\ {{ x }} \0\t😀 ß\r\n\u2028 "


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def tool(name, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {
        "name": name,
        "description": f"Runs <{name}> & 'more'.\nNaïve.",
        "parameters": parameters,
    }
    return {"type": "function", "function": function}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return says("tool", content, name=name, tool_call_id=f"call0000{number}")


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


PLACE = {"type": "string", "description": "A city"}
WEATHER = tool(
    "weather", {"city": PLACE, "days": {"type": "integer", "description": "How many"}}, ["city"]
)
SEARCH = tool(
    "search",
    {
        "unit": {"type": "string", "enum": ["°C", "°F"], "default": "°C", "description": "Unit"},
        "tags": {"type": "array", "items": {"type": "string"}, "description": "Tags"},
        "area": {"type": "object", "properties": {"near": PLACE}, "description": "Where"},
        "limit": {"type": "number", "minimum": 1e-7, "nullable": True, "description": "At most"},
    },
    [],
)
UNIONS = tool(
    "pick", {"a": {"type": ["string", "null"]}, "b": {"oneOf": [PLACE, {"type": "number"}]}}, []
)
ARGUMENTS = {"unit": "°C", "tags": ["a", "it's"], "area": {"near": None}, "limit": 1.0, "all": True}
CITY = {"city": "Zürich", "days": 2}

SYSTEM = says("system", "Be brief.\n")
ASK = says("user", "What is 2+2?")
ANSWER = says("assistant", " It is 4. ")
CALLS = says("assistant", "", tool_calls=[call(1, "weather", CITY)])
RESULT = result(1, "weather", '{"°C": 21.5}')
TWO_CALLS = says(
    "assistant", "Both.", tool_calls=[call(1, "weather", CITY), call(2, "search", ARGUMENTS)]
)
THINKS = says("assistant", "4", reasoning_content="\nTwo and two.\n")
THINKS_INLINE = says("assistant", "<think>\nTwo and two.\n</think>\n\n4")

CHATS = [
    [ASK],
    [SYSTEM, ASK],
    [SYSTEM],
    [ASK, ANSWER],
    [SYSTEM, ASK, ANSWER, ASK],
    [ASK, ANSWER] * 20 + [ASK],
    [ASK, ASK],
    [ASK, ANSWER, SYSTEM, ASK],
    [says("developer", "Be brief."), ASK],
    [says("system", "/no_think Be brief."), ASK],
    [says("system", AWKWARD), says("user", AWKWARD), says("assistant", AWKWARD)],
    [says("user", ""), says("assistant", "")],
    [ASK, THINKS, ASK, THINKS],
    [ASK, THINKS_INLINE, ASK, THINKS_INLINE],
    [ASK, says("assistant", "4", thinking="Hm.", tool_calls=None), ASK],
    [
        says("system", parts("Be brief.")),
        says("user", parts("Alpha", "Beta")),
        says("assistant", parts("c ")),
    ],
    [says("user", [{"type": "image"}, *parts("What is this?")])],
    [says("user", 4)],
]
TOOL_CHATS = [
    [ASK],
    [SYSTEM, ASK, ANSWER, ASK],
    [ASK, CALLS],
    [SYSTEM, ASK, CALLS, RESULT],
    [ASK, CALLS, RESULT, ANSWER, ASK],
    [ASK, {**CALLS, "content": None}, RESULT],
    [ASK, {**CALLS, "reasoning_content": "Look it up."}, RESULT, THINKS],
    [ASK, TWO_CALLS, RESULT, result(2, "search", AWKWARD)],
    [
        ASK,
        says("assistant", "", tool_calls=[call(1, "search", ARGUMENTS)]),
        result(1, "search", CITY),
    ],
    [ASK, says("assistant", "", tool_calls=[call(1, "weather", json.dumps(CITY))]), RESULT],
]
RECORDS = [
    *({"messages": chat} for chat in CHATS + TOOL_CHATS[2:]),
    *({"messages": chat, "tools": [WEATHER, SEARCH]} for chat in TOOL_CHATS),
    {"messages": [ASK], "tools": []},
    {"messages": [ASK], "tools": [UNIONS]},
    {"messages": [ASK], "tools": [WEATHER["function"]]},
    {"messages": [ASK], "documents": [{"title": "Sums", "text": AWKWARD}]},
]
# Whether the final message is continued, and the template's variables.
SETTINGS = [
    (False, {}),
    (True, {}),
    (False, {"enable_thinking": False}),
    (False, {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}),
    (False, {"functions": "[]", "datetime": "today", "builtin_tools": ["weather"]}),
]


class StoppedClock(datetime):
    @classmethod
    def now(cls):
        return datetime.fromtimestamp(EPOCH, UTC).replace(tzinfo=None)


@cache
def load_tokenizer(folder):
    return PreTrainedTokenizerFast.from_pretrained(folder)


def their_prompt(folder, template, record, continues, variables):
    tokenizer = load_tokenizer(folder)
    try:
        return tokenizer.apply_chat_template(
            record["messages"],
            tools=record.get("tools"),
            documents=record.get("documents"),
            chat_template=template,
            add_generation_prompt=not continues,
            continue_final_message=continues,
            tokenize=False,
            **variables,
        )
    except Exception:
        return None


def meant_message(message):
    message = {**message, "role": message["role"].replace("developer", "system")}
    content = message["content"]
    if isinstance(content, list) and all("text" in part for part in content):
        message["content"] = "".join(part["text"] for part in content)
    if message.get("tool_calls"):
        message["content"] = content or ""
        if isinstance(message["tool_calls"][0]["function"]["arguments"], str):
            message["tool_calls"] = [call(1, "weather", CITY)]
    return message


def is_misread(prompt, meant):
    """Whether PROMPT shows a list as Python prints it or JSON encoded twice, or lacks some text."""
    signs = ["'type': 'text'", '"type": "text"', '\\"city\\"']
    lost = [text for text in ["Be brief", "Alpha", "Beta", "rich"] if text in meant]
    return any(sign in prompt for sign in signs) or any(text not in prompt for text in lost)


def right_prompts(folder, template, record, setting):
    """An empty prompt has no tokens, so its row is an error too; both are None."""

    def render(messages):
        return their_prompt(folder, template, {**record, "messages": messages}, *setting) or None

    given = record["messages"]
    meant = [meant_message(message) for message in given]
    as_given = render(given)
    if any("image" in str(message["content"]) for message in given):
        return [as_given, None]
    if meant == given:
        return [as_given]
    as_meant = render(meant)
    right = [as_meant]
    if any(message["content"] is None for message in given) and "rich" not in (as_meant or ""):
        right.append(None)  # Better than a prompt without the call.
    if not as_meant or (as_given and not is_misread(as_given, as_meant)):
        right.append(as_given)
    # A template may take the parts of some roles only.
    mixed = [render(list(choice)) for choice in product(*map(distinct, given, meant))]
    right += [text for text in mixed if text and not is_misread(text, as_meant or "")]
    return right


def distinct(given, meant):
    return [given] if given == meant else [given, meant]


def our_prompts(folder, path, continues, variables):
    """The prompt of each record, or None for an error row; fewer if the run ends early."""
    command = ["align-tokenize", "--tokenizer", folder, "--input-format", "json"]
    command += ["--chat-template", path] if path else []
    command += ["--continue-final-message"] if continues else []
    command += [f"--template-var={key}={json.dumps(value)}" for key, value in variables.items()]
    done = subprocess.run(
        command,
        input="".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
        env={**os.environ, "SOURCE_DATE_EPOCH": str(EPOCH)},
        capture_output=True,
        check=False,
    )
    if done.returncode not in (0, 2):
        print(done.stderr.decode().splitlines()[-1])
    return [json.loads(line).get("prompt") for line in done.stdout.splitlines()]


def compare(folder, path):
    """Counts the outcomes, and prints each difference."""
    counts = Counter()
    template = None
    if path:
        with open(path, encoding="utf-8") as file:
            template = file.read()
    for setting in SETTINGS:
        prompts = dict(enumerate(our_prompts(folder, path, *setting)))
        for index, record in enumerate(RECORDS):
            right = right_prompts(folder, template, record, setting)
            ours = prompts.get(index, "(no row)") or None
            counts["differ" if ours not in right else "equal" if ours else "refused"] += 1
            if ours not in right:
                print(f"{path or folder}: record {index}, {setting}\n {right[0]!r}\n {ours!r}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer")
    parser.add_argument("operands", nargs="+")
    options = parser.parse_args()
    chat_template_utils.datetime = StoppedClock
    counts = [
        compare(options.tokenizer, operand) if options.tokenizer else compare(operand, None)
        for operand in options.operands
    ]
    n_agreeing = sum(count["equal"] > 0 and count["differ"] == 0 for count in counts)
    total = sum(counts, Counter())
    print(
        f"{n_agreeing} of {len(counts)} templates agree on {len(RECORDS)} conversations under "
        f"{len(SETTINGS)} settings: {total['equal']} prompts are equal, "
        f"{total['refused']} refused by both, {total['differ']} differ"
    )
    return n_agreeing != len(counts)


if __name__ == "__main__":
    sys.exit(main())
