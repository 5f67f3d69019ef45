"""Holds what align-tokenize scores and classifies, and its added tokens, against transformers.

Usage: compare_answers.py FOLDER...

The context of a pair is the tokens that both whole texts share with the prompt, as in TRL's
DPOTrainer. A classifier gets each whole text, as in its RewardTrainer.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from compare_chat import EPOCH, StoppedClock
from compare_tokenizer import expect, run_align
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

ASK = {"role": "user", "content": "Name a colour."}
PROMPTS = [[ASK], [ASK, {"role": "assistant", "content": "Red."}, ASK]]
ANSWERS = [("Blue.", "Black, I think."), ("\n 青 ", "x"), ("Grey", "Grey")]


def n_shared(prompt: list[int], wholes: list[list[int]]) -> int:
    return len(os.path.commonprefix([prompt, *wholes]))


def compare_texts(folder: Path, tokenizer: PreTrainedTokenizerFast) -> None:
    records = [
        {"prompt": prompt, "chosen": chosen, "rejected": rejected}
        for prompt in ["Colour:", "Colour: ", "Colour:\n", "Bl"]
        for chosen, rejected in ANSWERS
    ]
    scores = run_align(folder, records, "--score", "--add-eos")
    classes = run_align(folder, records, "--classify", "--add-eos")
    backend = tokenizer.backend_tokenizer
    for record, score, classified in zip(records, scores, classes, strict=True):
        texts = [record["prompt"] + record[key] for key in ["chosen", "rejected"]]
        wholes = [[*backend.encode(text).ids, tokenizer.eos_token_id] for text in texts]
        expect(record, classified["sequences"], wholes)
        cut = n_shared(backend.encode(record["prompt"]).ids, wholes)
        if cut > 0:
            expect(record, score["context_ids"], wholes[0][:cut])
            expect(record, score["continuations"], [whole[cut:] for whole in wholes])


def compare_conversations(folder: Path, tokenizer: PreTrainedTokenizerFast) -> None:
    def ids(messages: list[dict], prompts: bool = False) -> list[int]:
        return tokenizer.apply_chat_template(messages, add_generation_prompt=prompts)["input_ids"]

    def says(text: str) -> list[dict]:
        return [{"role": "assistant", "content": text}]

    special = {id for id, token in tokenizer.added_tokens_decoder.items() if token.special}
    cases = [(prompt, says(a), says(b)) for prompt in PROMPTS for a, b in ANSWERS]
    explicit = [{"prompt": p, "chosen": a, "rejected": b} for p, a, b in cases]
    implied = [{"chosen": p + a, "rejected": p + b} for p, a, b in cases]
    records = explicit + implied
    scores = run_align(folder, records, "--score")
    classes = run_align(folder, records, "--classify")
    for (prompt, *answers), score, classified in zip(cases * 2, scores, classes, strict=True):
        wholes = [ids(prompt + answer) for answer in answers]
        expect(answers, classified["sequences"], wholes)
        cut = n_shared(ids(prompt, True), wholes)
        expect(answers, score["context_ids"], wholes[0][:cut])
        for whole, scored in zip(wholes, score["continuations"], strict=True):
            end = next(at for at in range(cut, len(whole)) if whole[at] in special)
            expect(answers, scored, whole[cut : end + 1])


def compare_added(folder: Path) -> None:
    token = {"normalized": False, "special": False}
    variants = [
        {"added_tokens_decoder": {"900001": {"content": "<y>", **token, "lstrip": True}}},
        {"pad_token": "<y>", "additional_special_tokens": ["<x>", "<z>"]},
        {},
    ]
    texts = ["a <y> b<x><z>", "<x>a <z>"]
    for config in variants:
        with tempfile.TemporaryDirectory() as name:
            shutil.copyfile(folder / "tokenizer.json", Path(name, "tokenizer.json"))
            Path(name, "tokenizer_config.json").write_text(json.dumps(config))
            if "pad_token" not in config:
                Path(name, "added_tokens.json").write_text('{"<z>": 900002, "<x>": 900001}')
            tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
            rows = run_align(Path(name), texts, "--no-special-tokens")
            theirs = tokenizer(texts, add_special_tokens=False)["input_ids"]
            expect(config, [row["prompt_ids"] for row in rows], theirs)


def main() -> None:
    os.environ["SOURCE_DATE_EPOCH"] = str(EPOCH)
    chat_template_utils.datetime = StoppedClock
    for folder in map(Path, sys.argv[1:]):
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        compare_texts(folder, tokenizer)
        if tokenizer.chat_template:
            compare_conversations(folder, tokenizer)
        print(folder, "agrees")
    compare_added(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
