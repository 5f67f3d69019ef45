"""Holds align's reading of config.json against transformers', with random weights.

    compare_configs.py keys FOLDER...     each key that transformers knows, changed and left out
    compare_configs.py shrunk FOLDER...   a config of any size, with only its widths and spans cut

A folder needs only its config.json. Under keys, align may refuse the config or a tensor's shape.
"""

import json
import runpy
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).parent / "../fixtures"
FAMILIES = runpy.run_path(str(FIXTURES / "make-families.py"))
Reference = FAMILIES["BASE"]["HELPER"]["Reference"]
N_VOCAB = FAMILIES["BASE"]["N_EMBEDDINGS"]

# Keys of every config, which say how to call a model and not what it computes.
GENERAL = set(transformers.PretrainedConfig().to_dict()) | {"initializer_range", "use_cache"}
OTHER_NAMES = {"hidden_act": ["gelu", "relu"], "use_bidirectional_attention": ["vision", "all"]}
OTHER_NAMES["hidden_activation"] = OTHER_NAMES["activation_function"] = ["silu", "gelu", "relu"]
# Keys that a family's config may lack, but that its code, or align, may read all the same.
STRAY = {
    "head_dim": 5,
    "sliding_window": 2,
    "use_sliding_window": True,
    "partial_rotary_factor": 0.25,
    "original_max_position_embeddings": 1024,
    "attention_bias": False,
    "mlp_bias": False,
}

SMALL = {
    "vocab_size": N_VOCAB,
    "vocab_size_per_layer_input": N_VOCAB,
    "hidden_size_per_layer_input": 8,
    "intermediate_size": 32,
    "moe_intermediate_size": 8,
    "shared_expert_intermediate_size": 16,
    "sliding_window": 9,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "num_key_value_heads": 1,
    "num_global_key_value_heads": 1,
    "num_attention_heads": 2,
}
TOWERS = "vision_config", "audio_config"


def text_part(config):
    return config.get("text_config", config)


def run_align(folder, prompt_ids):
    options = [
        "--device=cpu",
        "--kv-dtype=f32",
        "--ignore-eos",
        "--logprobs=5",
        "--max-new-tokens=6",
    ]
    return subprocess.run(
        ["align-generate", "-q", "--bare", "-c", folder, "--max-seq-len=64", *options],
        input=json.dumps({"prompt_ids": prompt_ids}),
        capture_output=True,
        text=True,
        check=False,
    )


def steady(path):
    """Gemma 4 learns two scales, without which a deep model magnifies any rounding."""
    tensors = load_file(path)
    for name, tensor in tensors.items():
        if name.endswith("k_norm.weight"):
            tensor *= len(tensor) ** -0.5
        if name.endswith("layer_scalar"):
            tensor += 0.3
    save_file(tensors, path, {"format": "pt"})


def write_checkpoint(folder, config):
    """transformers makes the weights, but align reads the config as it was given."""
    packed = bool(config.get("quantization_config"))
    plain = {key: value for key, value in config.items() if key != "quantization_config"}
    shutil.copy(FIXTURES / "llama/tokenizer.json", folder)
    if config["model_type"] == "mistral3":
        # Mistral Small has a head of its own, though transformers' default is to tie it.
        plain.setdefault("tie_word_embeddings", text_part(plain).get("tie_word_embeddings", False))
    (folder / "config.json").write_text(json.dumps(plain))
    FAMILIES["write_weights"](folder, packed)
    (folder / "config.json").write_text(json.dumps(config))
    if config["model_type"].startswith("gemma4"):
        steady(folder / "model.safetensors")


def logprobs(row):
    """Of each step's token, and of its five best."""
    steps = zip(row["logprobs"], row["top_logprobs"], strict=True)
    return torch.tensor([[own, *(logprob for _, logprob in best)] for own, best in steps])


def compare(config, seed):
    """A verdict, and what led to it."""
    torch.manual_seed(seed)
    prompt_ids = torch.randint(5, 300, (23,)).tolist()
    with tempfile.TemporaryDirectory() as folder:
        try:
            write_checkpoint(Path(folder), config)
            ours = run_align(folder, prompt_ids)
            row = json.loads(ours.stdout) if ours.returncode == 0 else {"token_ids": [5]}
            theirs = Reference(folder, "float64").row(prompt_ids, row["token_ids"], 5)
        except Exception as error:
            return "invalid", f"transformers: {error!r}"
    if ours.returncode:
        misfits = ours.returncode == 65 and "but the config calls for" in ours.stderr
        return "refused" if misfits else "wrong", ours.stderr.strip()
    error = (logprobs(row) - logprobs(theirs)).abs().max()
    return "agrees" if error <= 1e-3 else "wrong", f"off by {error:.2g}"


def judge(config):
    """Two experts may tie under one set of weights, but a fault shows under the next too."""
    verdict, detail = compare(config, 1)
    return compare(config, 2) if verdict == "wrong" else (verdict, detail)


def other_values(key, value):
    if key in OTHER_NAMES:
        return [name for name in OTHER_NAMES[key] if name != value]
    if isinstance(value, bool):
        return [not value, None]
    if isinstance(value, int | float):
        return [value * 2 or type(value)(1), type(value)(0), None]
    if isinstance(value, list):
        return [value[::-1], None]
    return [True, 2, 0.5] if value is None else [None]


def changes(given, usual):
    """Copies of GIVEN with one key changed, at any depth. USUAL has the keys that it leaves out."""
    for key, value in (usual | given).items():
        if key in GENERAL or key.endswith("_token_id"):
            continue
        for other in other_values(key, value):
            yield key, json.dumps(other), given | {key: other}
        if key in given:
            yield key, "left out", {name: given[name] for name in given if name != key}
        if isinstance(given.get(key), dict):
            for inner_key, label, inner in changes(value, {}):
                yield inner_key, f"{label} in {key}", given | {key: inner}


def refusal(config):
    """Found without weights, which the default of a size would make large."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        return run_align(folder, [5]).stderr.partition("config.json: ")[2].strip()


def check_keys(folder):
    whole = json.loads((folder / "config.json").read_text())
    usual = transformers.AutoConfig.from_pretrained(folder).get_text_config().to_dict()
    kinds = ["sliding_attention", "full_attention"] * usual.get("num_hidden_layers", 0)
    stray = STRAY | {"layer_types": kinds[: len(kinds) // 2]}
    for key, label, text in changes(text_part(whole), stray | usual):
        config = whole | {"text_config": text} if "text_config" in whole else text
        message = refusal(config)
        verdict, detail = ("refused", message) if message else judge(config)
        yield verdict, f"{folder.name}: {key} {label}: {detail}"


def shrunk(folder):
    """The layers, the size of a head, the experts and every other key stay as they are."""
    config = json.loads((folder / "config.json").read_text())
    text = text_part(config)
    whole = transformers.AutoConfig.from_pretrained(folder).get_text_config().to_dict() | text
    text |= {key: min(whole[key], small) for key, small in SMALL.items() if whole.get(key)}
    head_dim = whole["hidden_size"] // whole["num_attention_heads"]
    text["hidden_size"] = 32 if whole.get("head_dim", head_dim) != head_dim else 2 * head_dim
    for layer in (text.get("per_layer_config") or {}).values():
        layer |= {key: SMALL[key] for key in layer if key in SMALL}
    for part in config, text:
        part |= {key: 2 for key in part if key.endswith("_token_id") and key[:3] in "bos eos pad"}
    if config.get("quantization_config", {}).get("quant_method") != "mxfp4":
        config.pop("quantization_config", None)
    for tower in TOWERS:
        if config.get(tower):
            config[tower] |= {"num_hidden_layers": 1, "depth": 1}
    return config


def check_shrunk(folder):
    verdict, detail = judge(shrunk(folder))
    yield verdict if verdict == "agrees" else "wrong", f"{folder.name}: {detail}"


def main():
    check = {"keys": check_keys, "shrunk": check_shrunk}[sys.argv[1]]
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts = Counter()
    for folder in sys.argv[2:]:
        for verdict, text in check(Path(folder)):
            counts[verdict] += 1
            print(f"{verdict}: {text}"[:400], file=sys.stderr, flush=True)
    print(json.dumps(counts))
    return counts["wrong"] > 0 or counts["agrees"] == 0


if __name__ == "__main__":
    sys.exit(main())
