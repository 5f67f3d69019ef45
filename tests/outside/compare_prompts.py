"""Usage: compare_prompts.py SHARE RECORDS

Holds the kinds hellaswag, mmlu and arc against lm-evaluation-harness's own tasks, on records with
the columns of the hub.
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import datasets
import lm_eval
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._yaml_loader import load_yaml

SHARE, RECORDS = Path(sys.argv[1]), Path(sys.argv[2])
TASKS = {
    "hellaswag": "hellaswag/hellaswag.yaml",
    "arc": "arc/arc_easy.yaml",
    "mmlu": "mmlu/default/mmlu_abstract_algebra.yaml",
}


def theirs(kind, rows, shots, chat):
    """The last row's prompt or messages, its continuations and the right one's position."""

    class Task(ConfigurableTask):
        def download(self, *_):
            split = datasets.Dataset.from_list
            self.dataset = {"shown": split(rows[:-1]), "asked": split(rows[-1:])}

    config = load_yaml(Path(lm_eval.__file__).parent / "tasks" / TASKS[kind])
    splits = {"test_split": "asked", "fewshot_split": "shown", "num_fewshot": shots}
    task = Task(config=config | splits | {"fewshot_config": {"sampler": "first_n"}})
    doc = task.eval_docs[0]
    prompt = task.fewshot_context(doc, shots, None, chat, chat, lambda messages, **_: messages)
    requests = task.construct_requests(doc, prompt, apply_chat_template=chat)
    return prompt, [each.args[1] for each in requests], int(task.doc_to_target(doc))


def ours(kind, rows, shots, chat):
    module = (SHARE / "tasks" / f"{kind}.jq").read_text()
    program = f"(.[:-1] | pick_examples({shots})) as $examples | .[-1] | record($examples)"
    command = ["jq", "-L", SHARE, "--argjson", "chat", json.dumps(chat)]
    command.append(f'include "align"; {module} {program}')
    record = json.loads(subprocess.check_output(command, input=json.dumps(rows).encode()))
    as_chat = record.get("messages") or [{"role": "user", "content": record["prompt"]}]
    return as_chat if chat else record["prompt"], record["choices"], record["gold"]


datasets.disable_progress_bars()
for kind, first, shots, chat in product(TASKS, range(3), (0, 2), (False, True)):
    rows = [json.loads(line) for line in (RECORDS / f"{kind}.jsonl").open()]
    case = kind, rows[first:] + rows[:first], shots, chat
    assert ours(*case) == theirs(*case), (ours(*case), theirs(*case))
