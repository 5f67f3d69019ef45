"""train_lora.py BASE FOLDER: teaches a chat model a habit with a few steps of LoRA, saves the
adapter in FOLDER, and writes what peft then makes of some other questions as reference.jsonl."""

import runpy
import sys
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

HELPER = runpy.run_path(str(Path(__file__).parent / "../../contrib/align-reference"))
SUMS = [(2, 3), (7, 1), (4, 4), (1, 5), (6, 3), (2, 2), (5, 2), (3, 1)]
QUESTIONS = ["What is 3 + 4?", "What is 8 + 1?", "Name a colour."]


def ask(question):
    return [{"role": "user", "content": question}]


def train(base, folder):
    tokenizer = AutoTokenizer.from_pretrained(base)
    config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base, dtype="float32"), config)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
    for a, b in SUMS:
        prompt = tokenizer.apply_chat_template(
            ask(f"What is {a} + {b}?"), add_generation_prompt=True, return_dict=False
        )
        answer = tokenizer.encode(f"Easy!\n#### {a + b}") + [tokenizer.eos_token_id]
        labels = [-100] * len(prompt) + answer
        model(torch.tensor([prompt + answer]), labels=torch.tensor([labels])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_reference(base, folder):
    reference = HELPER["Reference"](folder)
    model = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    reference.model = PeftModel.from_pretrained(model, folder).eval().get_base_model()
    with open(Path(folder) / "reference.jsonl", "w") as out:
        for question in QUESTIONS:
            prompt_ids = reference.encode({"messages": ask(question)}, chat=True)
            token_ids = reference.complete(prompt_ids, 10, ignore_eos=False)
            out.write(HELPER["format_row"](reference.row(prompt_ids, token_ids, 5)))


if __name__ == "__main__":
    torch.manual_seed(0)
    train(*sys.argv[1:])
    write_reference(*sys.argv[1:])
