"""Usage: serve_clients.py FUNCTION URL CHECKPOINT

Drives the align-serve at URL, which calls CHECKPOINT "tiny", with one real client.
"""

import asyncio
import json
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

url, checkpoint = sys.argv[2:]
check = unittest.TestCase()
check.maxDiff = None


def generate(prompts, params, *flags):
    records = [{"messages": [{"role": "user", "content": p}], "params": params} for p in prompts]
    command = ["align-generate", "-q", "--device=cpu", "--threads=1", "--bare", "-c", checkpoint]
    lines = "\n".join(map(json.dumps, records))
    out = subprocess.run([*command, *flags], input=lines.encode(), capture_output=True, check=True)
    return [json.loads(line) for line in out.stdout.splitlines()]


def with_openai():
    import openai
    import pydantic

    class Verdict(pydantic.BaseModel):
        grade: Literal["good", "bad"]
        is_sure: bool

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="secret", max_retries=0)
    chat = client.chat.completions
    check.assertEqual([model.id for model in client.models.list()], ["tiny"])

    def request(prompt):
        return {"model": "tiny", "messages": [{"role": "user", "content": prompt}], "seed": 7}

    def ask(prompt):
        options = request(prompt) | {"max_tokens": 20, "logprobs": True, "top_logprobs": 2}
        if len(prompt) % 2:
            return chat.create(**options).choices[0]
        with chat.stream(**options) as stream:
            stream.until_done()
            return stream.current_completion_snapshot.choices[0]

    prompts = ["é" * n for n in range(1, 33)]
    with ThreadPoolExecutor(16) as pool:
        choices = list(pool.map(ask, prompts))
    rows = generate(prompts, {"seed": 7, "temperature": 1, "max_new_tokens": 20}, "--logprobs=0")
    check.assertEqual(
        [(c.message.content, [token.logprob for token in c.logprobs.content]) for c in choices],
        [(row["text"], row["logprobs"]) for row in rows],
    )

    parsed = chat.parse(**request("Judge."), response_format=Verdict).choices[0].message.parsed
    check.assertIsInstance(parsed, Verdict)
    tools = [openai.pydantic_function_tool(Verdict)]
    with chat.stream(**request("Judge."), tools=tools, tool_choice="required") as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    check.assertIsInstance(call.function.parsed_arguments, Verdict)

    text = client.completions.create(model="tiny", prompt=["a", "b"], n=2, echo=True, logprobs=1)
    check.assertEqual([choice.text[0] for choice in text.choices], list("aabb"))

    with check.assertRaises(openai.BadRequestError) as caught:
        chat.create(**request("a"), prediction={"type": "content", "content": "a"})
    check.assertEqual(caught.exception.param, "prediction")
    with check.assertRaises(openai.AuthenticationError):
        client.with_options(api_key="guess").models.list()


def with_lm_eval():
    import lm_eval
    from align_lm_eval.model import AlignLM
    from lm_eval.tasks import TaskManager

    def responses(model, arguments=None):
        samples = lm_eval.simple_evaluate(
            model,
            arguments,
            tasks=["stopped", "ending", "rolling"],
            task_manager=TaskManager(include_path="tasks", include_defaults=False),
            bootstrap_iters=0,
            torch_random_seed=None,
        )["samples"]
        return {task: [sample["resps"] for sample in samples[task]] for task in samples}

    ours = responses(AlignLM(pretrained=checkpoint, add_bos_token=False, device="cpu"))
    served = responses(
        "local-completions", f"model=tiny,base_url={url}/v1/completions,num_concurrent=4"
    )
    check.assertEqual(served["stopped"], ours["stopped"])

    # The one sums floats, and the other their shortest decimal forms.
    def scores(run):
        pairs = [pair for choices in run["ending"] for (pair,) in choices]
        return pairs + [(text[0][0], False) for text in run["rolling"]]

    check.assertEqual(len(scores(served)), 54)
    for (score, is_greedy), (right, is_right) in zip(scores(served), scores(ours), strict=True):
        check.assertAlmostEqual(score / right, 1, delta=1e-7)
        check.assertEqual(is_greedy, is_right)


def with_inspect():
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import GenerateConfig, get_model
    from inspect_ai.tool import ToolDef, ToolFunction

    def model(name):
        return get_model(name, base_url=f"{url}/v1", api_key="secret", memoize=False)

    task = inspect_ai.Task([Sample("One"), Sample("Two")], epochs=3)
    (log,) = inspect_ai.eval(task, model("openai-api/align/tiny"), max_tokens=12, display="none")
    check.assertEqual(log.status, "success", log.error)
    check.assertEqual(len({sample.output.completion for sample in log.samples}), 6)

    async def switch(on: bool):
        return on

    async def ask():
        vllm = model("vllm/tiny")
        config = GenerateConfig(max_tokens=12, seed=5, logprobs=True, top_logprobs=2)
        reply = await vllm.generate("One", config=config)
        (row,) = generate(["One"], {"seed": 5, "temperature": 1, "max_new_tokens": 12})
        check.assertEqual(reply.completion, row["text"])

        tool = ToolDef(switch, description="Switches.", parameters={"on": "The new state."})
        reply = await vllm.generate("One", [tool], ToolFunction("switch"))
        check.assertIsInstance(reply.message.tool_calls[0].arguments["on"], bool)
        check.assertEqual((await vllm.generate("é" * 3000)).stop_reason, "model_length")

        adapted = await model("vllm/tiny:lora").generate("One", config=config)
        params = {"seed": 5, "temperature": 1, "max_new_tokens": 12}
        (row,) = generate(["One"], params, f"--adapter={checkpoint}/../tuned/lora")
        check.assertEqual(adapted.completion, row["text"])

    asyncio.run(ask())


globals()[sys.argv[1]]()
