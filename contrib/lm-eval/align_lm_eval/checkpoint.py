"""The few facts that the harness needs from a checkpoint before any weights are loaded."""

import json
from pathlib import Path
from typing import Any

ADAPTER_CONFIG = "adapter_config.json"


def locate(name: str, revision: str | None, *needed: str) -> Path:
    """The folder NAME, or that of ORG/NAME in the hub cache, which must hold a NEEDED file."""
    for file in needed:
        if (Path(name) / file).is_file():
            return Path(name)
        if not Path(name).exists() and name.count("/") <= 1 and name[0] not in "./":
            from huggingface_hub import try_to_load_from_cache

            cached = try_to_load_from_cache(name, file, revision=revision)
            if isinstance(cached, str):
                return Path(cached).parent
    raise FileNotFoundError(
        f"{name} is neither a folder with {needed[0]} nor in the hub cache; "
        "align downloads nothing, so fetch it first"
    )


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def base_and_adapter(
    pretrained: str, revision: str | None, peft: str | None
) -> tuple[Path, Path | None]:
    """Their folders.  PRETRAINED may be an adapter itself, which names its base."""
    folder = locate(pretrained, revision, "config.json", ADAPTER_CONFIG)
    if peft:
        return folder, locate(peft, None, ADAPTER_CONFIG)
    config = read_json(folder / ADAPTER_CONFIG)
    if not config or any(folder.glob("model.safetensors*")):
        return folder, None
    if not (base := config.get("base_model_name_or_path")):
        raise ValueError(f"{pretrained} names no base; give pretrained=BASE,peft={pretrained}")
    return locate(base, config.get("revision"), "config.json"), folder


def context_length(folder: Path) -> int:
    config = read_json(folder / "config.json")
    config = config.get("text_config") or config
    for key in "n_positions", "max_position_embeddings", "n_ctx":
        if config.get(key):
            return int(config[key])
    raise ValueError(f"{folder}/config.json gives no context length")


def special_token(folder: Path, name: str) -> str | None:
    """The text of a token such as "eos_token"."""
    for file in "tokenizer_config.json", "special_tokens_map.json":
        if token := read_json(folder / file).get(name):
            return token["content"] if isinstance(token, dict) else token
    return None


def chat_template(folder: Path) -> str:
    """The default template's text, for the harness's records; empty if there is none."""
    if (folder / "chat_template.jinja").is_file():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    for file in "tokenizer_config.json", "chat_template.json":
        template = read_json(folder / file).get("chat_template")
        if isinstance(template, list):
            template = next((t["template"] for t in template if t["name"] == "default"), None)
        if template:
            return template
    return ""
