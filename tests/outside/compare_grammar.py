"""Usage: compare_grammar.py schemas|patterns|models GRAMMAR-WALK [COUNT]
       compare_grammar.py rows CHECKPOINT [COUNT]

Holds the grammars against jsonschema and re, both ways: all that they write is valid, and
they take a random text exactly if it is valid.  The texts keep to what the manual promises:
keys in the schema's order, and no exponent in a number.  "rows" holds what align-generate
writes under such schemas and patterns against the same two.
"""

import datetime
import enum
import ipaddress
import json
import random
import re
import subprocess
import sys
import uuid
from typing import Annotated, Literal

import jsonschema

dice = random.Random(1)
LETTERS = 'abc01 _"\\\né😀'
NUMBERS = [-100, -12.5, -3, -1, -0.25, 0, 0.001, 0.5, 1, 2, 7, 9.99, 10, 12, 99, 100, 1234]
KEYS = ["a", "ab", "b", 'q"', "é"]


def random_text():
    return "".join(dice.choices(dice.choice([LETTERS, "ab", "01"]), k=dice.randrange(5)))


def random_pattern(depth=0):
    kind = dice.randrange(10 if depth < 3 else 4)
    if kind < 2:
        return re.escape(dice.choice(LETTERS))
    if kind < 4:
        return dice.choice([".", "[ab]", "[^a]", "[0-9a-b]", r"\d", r"\s", r"[^\s0]", r"\u00e9"])
    if kind < 6:
        return random_pattern(depth + 1) + random_pattern(depth + 1)
    if kind < 7:
        return f"({random_pattern(depth + 1)}|{dice.choice(['', random_pattern(depth + 1)])})"
    count = dice.choice(["*", "+", "?", "*?", "{2}", "{1,3}", "{2,}", "{,2}"])
    return f"(?:{random_pattern(depth + 1)}){count}"


def some(schema, **keywords):
    return schema | {key: value for key, value in keywords.items() if dice.random() < 0.4}


def random_value(depth=0):
    kind = dice.randrange(6 if depth < 2 else 4)
    if kind == 4:
        return [random_value(depth + 1) for _ in range(dice.randrange(3))]
    if kind == 5:
        return {dice.choice(KEYS): random_value(depth + 1)}
    return [dice.choice([None, True, False]), dice.choice(NUMBERS), random_text(), 3][kind]


def random_scalar_schema():
    if dice.random() < 0.5:
        names = dice.sample(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], 2)
        bounds = {name: dice.choice(NUMBERS) for name in names}
        kind = dice.choice(["number", "integer", ["integer", "null"]])
        return some({"type": kind}, **bounds) | ({"multipleOf": 3} if dice.random() < 0.1 else {})
    # Python's $ also matches before a last newline.
    pattern = dice.choice(["", "^"]) + random_pattern() + dice.choice(["", r"\Z"])
    lengths = {"minLength": dice.randrange(3), "maxLength": dice.randrange(1, 6)}
    return some(
        {"type": dice.choice(["string", ["boolean", "string"]])}, pattern=pattern, **lengths
    )


def random_schema(depth=0):
    kind = dice.randrange(12 if depth < 3 else 5)
    parts = [random_schema(depth + 1) for _ in range(3)] if kind >= 7 else []
    if kind < 3:
        return random_scalar_schema()
    if kind == 3:
        values = [dice.choice([dice.choice(NUMBERS), random_text(), None]) for _ in range(4)]
        return {"enum": values} | (random_scalar_schema() if dice.random() < 0.3 else {})
    if kind == 4:
        return dice.choice([{"const": random_value()}, {"const": random_value()}, True, {}])
    if kind == 5:
        return {"allOf": [random_scalar_schema(), random_scalar_schema()]}
    if kind == 6:
        tree = {"type": "array", "items": {"$ref": "#/$defs/shared"}, "maxItems": 2}
        return {"anyOf": [tree, {"type": "null"}]}
    if kind == 7:
        return {"anyOf": parts}
    if kind == 8:
        counts = {"minItems": dice.randrange(3), "maxItems": dice.randrange(4)}
        return some({"type": "array", "items": parts[0]}, prefixItems=parts[1:], **counts)
    if kind == 9:
        return some({"type": "object", "additionalProperties": parts[0]}, minProperties=1)
    keys = sorted(dice.sample(KEYS, 2))
    return {
        "type": "object",
        "properties": dict(zip(keys, parts[:2], strict=True)),
        "required": dice.sample(keys, dice.randrange(3)),
        "additionalProperties": dice.choice([False, False, parts[2]]),
    }


def near(schema, root):
    """A value that often satisfies the schema, and often just misses."""
    if not isinstance(schema, dict) or not schema or dice.random() < 0.05:
        return dice.choice([None, True, 3, random_text()])
    if "$ref" in schema:
        return near(root["$defs"]["shared"], root)
    if "const" in schema or "enum" in schema:
        return dice.choice(schema.get("enum") or [schema["const"]])
    if "anyOf" in schema or "allOf" in schema:
        return near(dice.choice(schema.get("anyOf") or schema["allOf"]), root)
    if schema["type"] == "array":
        items = schema.get("prefixItems", []) + [schema["items"]] * 3
        return [near(item, root) for item in items[: dice.randrange(4)]]
    if schema["type"] == "object":
        members = schema.get("properties", {}) | {"z": schema["additionalProperties"]}
        return {key: near(part, root) for key, part in members.items() if dice.random() < 0.7}
    return random_text() if "string" in schema["type"] else dice.choice(NUMBERS)


def random_schemas(count):
    for _ in range(count):
        schema = {"$defs": {"shared": random_schema(1)}, "allOf": [random_schema()]}
        layouts = [{}, {"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}]
        texts = [json.dumps(near(schema, schema), **dice.choice(layouts)) for _ in range(20)]
        yield {"schema": schema, "texts": texts}


def random_patterns(count):
    for _ in range(count):
        yield {"pattern": random_pattern(), "texts": [random_text() for _ in range(40)]}
    for pattern in [r"\W\D\S", r"[^\w\s]{2}", r"[^\W]+", r"\x41\U0001F600{x}"]:
        yield {"pattern": pattern, "texts": ["é!!", "!!", "!a!", "a_1", "A😀{x}", "!٣!"]}


def pydantic_models():
    import pydantic

    class Colour(enum.Enum):
        RED = "red"
        BLUE = "blue"

    class Leaf(pydantic.BaseModel):
        kind: Literal["leaf"]
        weight: Annotated[float, pydantic.Field(gt=0, lt=1)]
        colour: Colour = Colour.RED

    class Tree(pydantic.BaseModel):
        kind: Literal["tree"]
        parts: list[Annotated["Leaf | Tree", pydantic.Field(discriminator="kind")]]

    class Person(pydantic.BaseModel):
        name: Annotated[str, pydantic.Field(pattern=r"^[A-Z]\w+$", max_length=40)]
        born: datetime.date
        seen: pydantic.AwareDatetime | None
        key: uuid.UUID
        hosts: tuple[ipaddress.IPv4Address, ipaddress.IPv6Address]
        counts: dict[Colour, pydantic.PositiveInt]

    person = Person(
        name="Ab",
        born="2024-02-29",
        seen="2020-01-31T10:00:00+01:00",
        key=uuid.UUID(int=5),
        hosts=("192.0.2.1", "2001:db8::1"),
        counts={"blue": 2},
    )
    tree = Tree(kind="tree", parts=[Tree(kind="tree", parts=[Leaf(kind="leaf", weight=0.25)])])
    for value in [person, tree] * 10:
        texts = [value.model_dump_json(), value.model_dump_json(indent=4), "{}"]
        yield {"schema": value.model_json_schema(), "texts": texts, "model": type(value)}


def is_valid(case, text):
    if "pattern" in case:
        return bool(re.fullmatch(case["pattern"], text))
    return jsonschema.Draft202012Validator(case["schema"]).is_valid(json.loads(text))


def check(case, answer):
    expected = [is_valid(case, text) for text in case["texts"]]
    if "error" in answer:
        assert answer["error"] == "no text fits it" and not any(expected), (case, answer)
        return 0, 0
    for text, fits, valid in zip(case["texts"], answer["fits"], expected, strict=True):
        assert fits == valid, (case.get("schema") or case["pattern"], text, valid)
    for text in answer["written"]:
        assert is_valid(case, text), (case.get("schema") or case["pattern"], text)
        if "model" in case:
            case["model"].model_validate_json(text)
    return sum(expected), len(answer["written"])


def generate(checkpoint, count="600"):
    """The bias helps a random model to end its strings, lists and objects."""
    with open(f"{checkpoint}/tokenizer.json") as file:
        vocabulary = json.load(file)["model"]["vocab"]
    bias = {vocabulary[text]: 4 for text in '"]}'}
    cases = [*random_schemas(int(count) // 4), *random_patterns(int(count) // 8)]
    cases += list(pydantic_models())[:2]
    records = ""
    for case in cases:
        constraint = {"json_schema": case.get("schema"), "regex": case.get("pattern")}
        records += json.dumps({"prompt": "A", "params": constraint | {"logit_bias": bias}}) + "\n"
    command = ["align-generate", "-c", checkpoint, "--device", "cpu", "--bare", "--allow-errors"]
    command += ["--temperature", "2", "-n", "3"]
    output = subprocess.run(command, input=records.encode(), capture_output=True, check=True)
    rows = [json.loads(line) for line in output.stdout.splitlines()]
    whole = [row for row in rows if row.get("finish_reason") == "stop"]
    for row in whole:
        assert is_valid(cases[row["index"]], row["text"]), row
    n_errors = sum(row["row_type"] == "error" for row in rows)
    for row in rows:
        if row["row_type"] == "error":
            check(cases[row["index"]], {"error": "no text fits it"})
    print(
        f"{len(cases)} constraints: {len(whole)} valid rows of {len(rows)}; {n_errors} fit no text"
    )
    assert len(whole) > 0.8 * len(rows)


def main(kind, program, count="600"):
    makers = {"schemas": random_schemas, "patterns": random_patterns}
    cases = list(makers[kind](int(count)) if kind in makers else pydantic_models())
    questions = "".join(json.dumps(case | {"model": None}) + "\n" for case in cases)
    output = subprocess.run([program], input=questions.encode(), capture_output=True, check=True)
    answers = [json.loads(line) for line in output.stdout.splitlines()]
    counts = [check(case, answer) for case, answer in zip(cases, answers, strict=True)]
    n_taken, n_written = map(sum, zip(*counts, strict=True))
    print(f"{len(cases)} {kind}: took {n_taken} valid texts, and wrote {n_written}")
    assert min(n_taken, n_written) >= len(cases)


if sys.argv[1] == "rows":
    generate(*sys.argv[2:])
else:
    main(*sys.argv[1:])
