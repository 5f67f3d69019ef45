"""Usage: compare_samplers.py CHECKPOINT

Holds align's processed log-probabilities, over the whole vocabulary and at every step, against
transformers' model and logits processors.  The filters that only llama.cpp has are written here
from its definitions, in float64.
"""

import json
import math
import subprocess
import sys

import torch
import transformers as hf

PROMPT = [5, 70, 71, 9, 70, 200, 13]
CASES = [
    {"logit_bias": {"70": 3.5, "8": -100, "300": 2}, "repetition_penalty": 1.7},
    {"repetition_penalty": 1.5, "penalty_last_n": 4},
    {"typical_p": 0.2},
    {"typical_p": 0.9, "top_k": 60, "top_p": 0.95, "min_p": 0.01},
    {"top_n_sigma": 1.2},
    {"top_n_sigma": 2.5, "top_p": 0.8, "logit_bias": {"7": -20}},
    {"tail_free": 0.5},
    {"tail_free": 0.95, "top_k": 40, "top_p": 0.9},
    {"mirostat": 1},
    {"mirostat": 1, "mirostat_tau": 2, "mirostat_eta": 0.5},
    {"mirostat": 2},
    {"mirostat": 2, "mirostat_tau": 3, "mirostat_eta": 0.3, "repetition_penalty": 1.2},
]


def keep_best(x, k):
    return hf.TopKLogitsWarper(max(1, min(int(k), x.numel())))(None, x)


def sorted_probabilities(x):
    return x[x.isfinite()].softmax(0).sort(descending=True).values


def top_n_sigma(x, n):
    return x.masked_fill(x < x.max() - n * x[x.isfinite()].std(correction=0), -math.inf)


def tail_free(x, share):
    bends = sorted_probabilities(x).diff(n=2).abs()
    running = (bends / bends.sum()).cumsum(0).tolist()
    return keep_best(x, next((i for i, s in enumerate(running) if i and s > share), x.numel()))


def mirostat(x, version, mu):
    p = sorted_probabilities(x)
    if version == 2:
        return keep_best(x, (-p.log2() <= mu).sum())
    falls = -p[:100].log().diff()
    steps = torch.arange(1, len(falls) + 2, dtype=p.dtype).log().diff()
    s = falls @ steps / (steps @ steps)
    return keep_best(x, ((s - 1) * 2**mu / (1 - x.numel() ** (1 - s))) ** (1 / s))


def process(x, ids, params, mu):
    if "logit_bias" in params:
        biases = [[[int(i)], float(bias)] for i, bias in params["logit_bias"].items()]
        x = hf.SequenceBiasLogitsProcessor(biases)(ids, x)
    if "repetition_penalty" in params:
        recent = ids[:, -params.get("penalty_last_n", ids.numel()) :]
        x = hf.RepetitionPenaltyLogitsProcessor(params["repetition_penalty"])(recent, x)
    for key, apply in {
        "temperature": lambda x, t: hf.TemperatureLogitsWarper(t)(ids, x),
        "top_n_sigma": top_n_sigma,
        "top_k": keep_best,
        "tail_free": tail_free,
        "top_p": lambda x, p: hf.TopPLogitsWarper(p)(ids, x),
        "min_p": lambda x, p: hf.MinPLogitsWarper(p)(ids, x),
        "typical_p": lambda x, p: hf.TypicalLogitsWarper(p)(ids, x),
        "mirostat": lambda x, version: mirostat(x, version, mu),
    }.items():
        x = apply(x, params[key]) if key in params else x
    return x[0].log_softmax(0)


def compare(model, row):
    """How many of the row's steps are at odds with the reference."""
    params = row["input"]["params"]
    ids = torch.tensor([PROMPT + row["token_ids"]])
    logits = model(ids).logits.double()
    tau, eta = params.get("mirostat_tau", 5), params.get("mirostat_eta", 0.1)
    mu, n_odd = 2 * tau, 0
    for step, listed in enumerate(row["top_logprobs"]):
        n = len(PROMPT) + step
        theirs = process(logits[:, n - 1], ids[:, :n], params, mu)
        ours = torch.full_like(theirs, -math.inf)
        ours[[i for i, _ in listed]] = torch.tensor([x for _, x in listed], dtype=ours.dtype)
        n_odd += not torch.allclose(ours, theirs, rtol=0, atol=1e-3)
        mu -= eta * (-row["logprobs"][step] / math.log(2) - tau)
    return n_odd


def main(checkpoint):
    model = hf.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    records = [{"prompt_ids": PROMPT, "params": {"temperature": 1.3, **case}} for case in CASES]
    options = "-q --device cpu --kv-dtype f32 --bare --ignore-eos --max-new-tokens 50"
    options += f" --logprobs-mode processed --logprobs {model.config.vocab_size}"
    text = "".join(json.dumps(record) + "\n" for record in records)
    command = ["align-generate", "-c", checkpoint, *options.split()]
    rows = subprocess.check_output(command, input=text, text=True).splitlines()
    with torch.no_grad():
        odd = [compare(model, json.loads(row)) for row in rows]
    for case, n_odd in zip(CASES, odd, strict=True):
        print(n_odd, "steps differ under", case)
    # Rounding may move a token that lies on a threshold.
    sys.exit(sum(odd) > 1)


if __name__ == "__main__":
    main(sys.argv[1])
