"""The harness's arguments in align's spelling.  What align cannot do is refused by name."""

import os
import re
from typing import Any

# The options of align-generate that leave the requests as the harness made them.
RUN_OPTIONS = frozenset(
    """n_slots prefill_chunk kv_memory no_prefix_cache bucketed no_cache no_graphs
    draft draft_tokens threads kernels attn numerics kv_dtype quantize gate_dir
    heavy_lock no_heavy_lock lock_file wait_lock job_name no_strict_host_check
    hash_weights quiet""".split()
)

# A task's generation_kwargs, and the `params` that they become.
PARAMS = {
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "typical_p": "typical_p",
    "repetition_penalty": "repetition_penalty",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "min_new_tokens": "min_tokens",
    "max_gen_toks": "max_new_tokens",
    "until": "stop",
}


def devices_of(device: str | None, n_shards: int | None, n_cards: int | None) -> list[str]:
    """A device for each shard.  In a list, a bare number is one more card of a pipeline."""
    # The harness says cuda:0 when the user said nothing.
    listed = "auto" if device in (None, "cuda:0") else str(device)
    devices = re.sub(r",(?!\d)", " ", listed).split()
    count = len(devices) if n_shards is None else int(n_shards)
    size = 1 if n_cards is None else int(n_cards)
    if min(count, size) > 0 and count * size > 1 and devices in (["auto"], ["cuda"]):
        groups = (range(i * size, (i + 1) * size) for i in range(count))
        return ["cuda:" + ",".join(map(str, group)) for group in groups]
    if n_cards is not None and any(each.count(",") + 1 != size for each in devices):
        raise ValueError(
            f"device={device} does not give the {size} cards of pipeline_parallel_size"
        )
    if count == len(devices) > 0:
        return devices
    if count > 1 and devices == ["cpu"]:
        return devices * count
    raise ValueError(f"device={device} does not give the {count} devices of data_parallel_size")


def shard_flags(devices: list[str], model_args: dict[str, Any]) -> list[list[str]]:
    """What sets the shards apart.  Those on the CPU divide its cores."""
    if len(devices) == 1:
        return [[f"--device={devices[0]}"]]
    kinds = {device.partition(":")[0] for device in devices}
    numerics = model_args.get("numerics") or os.environ.get("ALIGN_NUMERICS")
    if len(kinds) > 1 and numerics not in ("exact", "block"):
        raise ValueError("unlike devices give the same results only with numerics=exact or block")
    shards = [[f"--device={each}", f"--shard={i}/{len(devices)}"] for i, each in enumerate(devices)]
    for device, flags in zip(devices, shards, strict=True):
        if device == "cpu" and "threads" not in model_args:
            flags.append(f"--threads={len(os.sched_getaffinity(0)) // devices.count('cpu') or 1}")
    return shards


def run_flags(dtype: str, model_args: dict[str, Any]) -> list[str]:
    if dtype != "auto":
        raise ValueError(
            f"align takes no model_args dtype={dtype}, only dtype=auto: the weights stay as they "
            "are stored; see numerics and kv_dtype in align-lm-eval(7)"
        )
    if unknown := sorted(model_args.keys() - RUN_OPTIONS):
        raise ValueError(f"align takes no model_args {', '.join(unknown)}; see align-lm-eval(7)")
    flags = []
    for name, value in model_args.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not False and value is not None:
            flags.append(f"{flag}={value}")
    return flags


def generation_params(kwargs: dict[str, Any]) -> dict[str, Any]:
    """KWARGS have been through normalize_gen_kwargs, which makes do_sample fit temperature."""
    kwargs = {"temperature": 0} | {key: value for key, value in kwargs.items() if value is not None}
    if kwargs.pop("do_sample") and not kwargs["temperature"]:
        raise ValueError("do_sample needs a temperature above 0")
    if kwargs.get("num_beams") == 1:
        del kwargs["num_beams"]
    if unknown := sorted(kwargs.keys() - PARAMS.keys()):
        raise ValueError(f"align takes no generation_kwargs {', '.join(unknown)}")
    params = {PARAMS[key]: value for key, value in kwargs.items()}
    return params | {"stop": [text for text in params["stop"] if text]}
