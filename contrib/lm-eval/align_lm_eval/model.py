"""`lm_eval --model align`.  Requests become token ids by the rules of the `hf` backend."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import TemplateLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from . import checkpoint, options
from .commands import Row, Tokenize, generate

logger = logging.getLogger("lm_eval.models.align")

# The texts that the harness caches the result under, if any; the context; the continuation.
Pair = tuple[tuple[str, str] | None, list[int], list[int]]


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


class AlignLM(TemplateLM):
    """align-lm-eval(7) describes the arguments."""

    def __init__(
        self,
        pretrained: str,
        revision: str | None = None,
        peft: str | None = None,
        tokenizer: str | None = None,
        dtype: str = "auto",
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        prefix_token_id: int | None = None,
        enable_thinking: bool | None = None,
        think_end_token: str | int | None = None,
        chat_template_args: dict[str, Any] | None = None,
        seed: int = 0,
        device: str | None = None,
        data_parallel_size: int | None = None,
        pipeline_parallel_size: int | None = None,
        # The harness passes these to every backend.  None of them can change a result.
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        trust_remote_code: bool | None = None,
        **run_options: Any,
    ) -> None:
        super().__init__()
        revision = None if revision is None else str(revision)
        folder, adapter = checkpoint.base_and_adapter(
            str(pretrained), revision, str(peft) if peft else None
        )
        own = adapter if adapter and (adapter / "tokenizer.json").is_file() else folder
        self.tokenizer_folder = checkpoint.locate(str(tokenizer or own), None, "tokenizer.json")
        self.template_folder = self.tokenizer_folder
        if adapter and not tokenizer and checkpoint.chat_template(adapter):
            self.template_folder = adapter
        self.max_length = int(max_length or checkpoint.context_length(folder))
        self.add_bos_token = add_bos_token
        self.custom_prefix_token_id = prefix_token_id
        self.given_think_end = think_end_token
        self.seed = seed
        self.receipts: list[Row] = []

        self.template_variables = dict(chat_template_args or {})
        if enable_thinking is not None:
            self.template_variables["enable_thinking"] = enable_thinking
        variables = [
            f"--template-var={key}={json.dumps(value)}"
            for key, value in self.template_variables.items()
        ]

        source = [f"--checkpoint={folder}"]
        source += [f"--adapter={adapter}"] if adapter else []
        source += [f"--tokenizer={self.tokenizer_folder}"] if tokenizer else []
        self.flags = [*source, f"--max-seq-len={self.max_length}"]
        self.flags += options.run_flags(dtype, run_options)
        devices = options.devices_of(device, data_parallel_size, pipeline_parallel_size)
        self.shards = options.shard_flags(devices, run_options)
        self.encoder = Tokenize(*source)
        self.bare_encoder = Tokenize(*source, "--no-special-tokens")
        self.decoder = Tokenize(*source, "--decode")
        self.renderer = Tokenize(*source, *variables)
        self.continuing_renderer = Tokenize(*source, *variables, "--continue-final-message")

    @cached_property
    def start_token_id(self) -> int:
        """BOS, else EOS: what align scores an empty context by."""
        scorer = Tokenize(*self.encoder.options, "--score", "--no-special-tokens")
        return scorer.get({"prompt": "", "continuation_ids": [0]}, "context_ids")[0]

    @property
    def prefix_token_id(self) -> int:
        custom = self.custom_prefix_token_id
        return self.start_token_id if custom is None else custom

    @cached_property
    def eot_token_id(self) -> int:
        text = checkpoint.special_token(self.tokenizer_folder, "eos_token")
        return (
            self.bare_encoder.get({"prompt": text}, "prompt_ids")[-1]
            if text
            else self.start_token_id
        )

    def spell(self, token_id: int) -> str:
        speller = Tokenize(*self.decoder.options, "--keep-special-tokens")
        return speller.get({"token_ids": [token_id]}, "text")

    @cached_property
    def prefix_text(self) -> str:
        return self.spell(self.prefix_token_id)

    @cached_property
    def eot_text(self) -> str:
        return self.spell(self.eot_token_id)

    @cached_property
    def think_end_token(self) -> str | int | None:
        """An id also for digits, and for a special token, which the decoded text would not show."""
        end = self.given_think_end
        if not end or isinstance(end, int):
            return end
        if end.isdigit():
            return int(end)
        last = self.bare_encoder.get({"prompt": end}, "prompt_ids")[-1]
        is_hidden = not self.decoder.get({"token_ids": [last]}, "text")
        return last if is_hidden and self.spell(last) == end else end

    def tok_encode(
        self, string: str, add_special_tokens: bool | None = None, **kwargs: Any
    ) -> list[int]:
        if add_special_tokens is None:
            add_special_tokens = self.add_bos_token is not False and not string.startswith(
                self.prefix_text
            )
        encoder = self.encoder if add_special_tokens else self.bare_encoder
        ids = encoder.get({"prompt": string}, "prompt_ids")
        if add_special_tokens and self.add_bos_token and ids[:1] != [self.start_token_id]:
            return [self.start_token_id, *ids]
        return ids

    @property
    def tokenizer_name(self) -> str:
        """The harness keys its cache of rendered prompts by this."""
        return "align-" + digest(
            self.chat_template(), self.template_variables, self.prefix_text, self.eot_text
        )

    def chat_template(self, chat_template: bool | str = False) -> str:
        if isinstance(chat_template, str) and chat_template != "default":
            raise ValueError(f"align applies the default chat template, not {chat_template!r}")
        return checkpoint.chat_template(self.template_folder)

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        renderer = self.renderer if add_generation_prompt else self.continuing_renderer
        row = renderer.ask({"messages": chat_history})
        if row["row_type"] != "error":
            return row["prompt"]
        logger.warning("The chat template refused a conversation; leaving out its system message.")
        messages = [message for message in chat_history if message["role"] != "system"]
        return renderer.get({"messages": messages}, "prompt")

    def get_model_info(self) -> dict[str, Any]:
        """The harness adds this to the `config` of its results."""
        return {"align_receipts": self.receipts}

    def run(self, flag: str, records: list[Row]) -> Iterator[Row]:
        if not records:
            return
        for row in generate([[*self.flags, *shard, flag] for shard in self.shards], records):
            if row["row_type"] == "receipt":
                self.receipts.append(row)
            elif row["row_type"] != "summary":
                yield row

    def cut_left(self, contexts: list[list[int]], rooms: list[int]) -> list[list[int]]:
        """Keeps the end of each context that fits its room.  As in `hf`, BOS is not spared."""
        if min(rooms, default=1) < 1:
            raise ValueError(
                f"max_length={self.max_length} leaves no room for a context before "
                f"{self.max_length - min(rooms)} tokens to generate or score"
            )
        pairs = list(zip(contexts, rooms, strict=True))
        if n_cut := sum(len(ids) > room for ids, room in pairs):
            logger.warning("%d contexts lost their start to max_length=%d.", n_cut, self.max_length)
        return [ids[-room:] or [self.prefix_token_id] for ids, room in pairs]

    def _loglikelihood_tokens(
        self, requests: list[Pair], **kwargs: Any
    ) -> list[tuple[float, bool]]:
        # The model never reads the last token, so that one may lie past max_length.
        contexts = self.cut_left(
            [context for _, context, _ in requests],
            [self.max_length + 1 - len(continuation) for _, _, continuation in requests],
        )
        records = [
            {"prompt_ids": context, "continuation_ids": continuation}
            for context, (_, _, continuation) in zip(contexts, requests, strict=True)
        ]
        results = {}
        for row in self.run("--score", records):
            results[row["index"]] = result = float(row["logprob"]), row["is_greedy"]
            if texts := requests[row["index"]][0]:
                self.cache_hook.add_partial("loglikelihood", texts, result)
        return [results[index] for index in range(len(records))]

    def loglikelihood_rolling(
        self, requests: list[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        # Not --score-rolling: the harness also scores a BOS that the tokenizer adds.
        texts = [self.rolling_windows(request.args[0]) for request in requests]
        scores = iter(self._loglikelihood_tokens([pair for windows in texts for pair in windows]))
        return [sum(logprob for logprob, _ in islice(scores, len(windows))) for windows in texts]

    def rolling_windows(self, text: str) -> list[Pair]:
        windows = get_rolling_token_windows(
            self.tok_encode(text), self.prefix_token_id, self.max_length, context_len=1
        )
        return [(None, context, scored) for context, scored in map(make_disjoint_window, windows)]

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        """Repeats reach us as equal requests, and become the samples of one record."""
        places: dict[str, list[int]] = defaultdict(list)
        for place in sorted(range(len(requests)), key=lambda place: requests[place].doc_id or 0):
            places[digest(requests[place].task_name, requests[place].args)].append(place)
        groups = list(places.values())

        params = [self.params_of(requests[group[0]], len(group)) for group in groups]
        contexts = self.cut_left(
            [self.tok_encode(requests[group[0]].args[0]) for group in groups],
            [self.max_length - each["max_new_tokens"] for each in params],
        )
        # A model that thinks runs to its end of text, and text_of cuts what follows the thinking.
        stops = {} if self.think_end_token is None else {"stop": [self.eot_text]}
        records = [
            {"prompt_ids": ids, "params": each | stops}
            for ids, each in zip(contexts, params, strict=True)
        ]
        texts = [""] * len(requests)
        for row in self.run("--generation-config", records):
            group, each = groups[row["index"]], params[row["index"]]
            text = self.text_of(row["token_ids"], each["stop"])
            for place in group[row["sample"] :: each["samples"]]:
                texts[place] = text
            if not each["temperature"]:
                self.cache_hook.add_partial("generate_until", requests[group[0]].args, text)
        return texts

    def params_of(self, request: Instance, n_repeats: int) -> dict[str, Any]:
        context, gen_kwargs = request.args
        kwargs = normalize_gen_kwargs(gen_kwargs)
        kwargs["until"] = handle_stop_sequences(kwargs["until"], eos=self.eot_text)
        params = options.generation_params(kwargs)
        params["samples"] = n_repeats if params["temperature"] else 1
        # A record with a seed of its own does not depend on its place among the others.
        params["seed"] = int(digest(self.seed, request.task_name, context)[:13], 16)
        return params

    def text_of(self, ids: list[int], stops: list[str]) -> str:
        """Not the row's text: `hf` decodes without the prompt, and cuts at each stop in turn."""
        end = self.think_end_token
        if isinstance(end, int) and end in ids:
            ids = ids[len(ids) - ids[::-1].index(end) :]
        text = self.decoder.get({"token_ids": ids}, "text")
        if isinstance(end, int):
            return postprocess_generated_text(text.lstrip(), stops, None)
        return postprocess_generated_text(text, stops, end)
