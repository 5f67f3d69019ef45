"""Usage: compare_equivalent.py SHARE EVALS

Holds the metric `equivalent` against math-verify on published solutions, on reference answers
that are spelled another way, and on near misses.  It must agree on 99% of all, and of the
solutions, and accept no near miss.
"""

import json
import logging
import re
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from math_verify import parse, verify

SHARE, EVALS = sys.argv[1], Path(sys.argv[2])
FRACTION = r"\\d?frac\{(\d+)\}\{(\d+)\}"
TUPLE = r"^(\\left)?\((.*),([^,]*?)(\\right)?\)$"


def read(name):
    return [json.loads(line) for line in (EVALS / f"{name}.jsonl").open()]


def decimal(match):
    """A fraction as a decimal: all of it, or rounded to eight places."""
    return f"{round(Decimal(match[1]) / Decimal(match[2]), 8).normalize():f}"


def mixed(match):
    whole, rest = divmod(int(match[1]), int(match[2]))
    return rf"{whole}\frac{{{rest}}}{{{match[2]}}}" if whole else match[0]


def ratio(match):
    value = Fraction(match[0])
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def terms_reversed(match):
    terms = re.findall(r"[-+]?[^-+]+", match[0].replace(" ", ""))
    return "".join(t if t[0] in "+-" else "+" + t for t in reversed(terms)).lstrip("+")


def entries_reversed(match):
    return ", ".join(reversed(match[0].split(",")))


# Each rule rewrites the first match in an answer, and applies to the answers that it changes.
RESPELLINGS = {
    "slash": (f"^(-?){FRACTION}$", r"\1\2/\3"),
    "dfrac": (r"\\frac", r"\\dfrac"),
    "unreduced": (FRACTION, lambda m: rf"\frac{{{int(m[1]) * 3}}}{{{int(m[2]) * 3}}}"),
    "sign inside": (rf"^-{FRACTION}$", r"\\frac{-\1}{\2}"),
    "decimal": (f"^{FRACTION}$", decimal),
    "mixed number": (f"^{FRACTION}$", mixed),
    "ratio": (r"^\d*\.\d+$", ratio),
    "zero cents": (r"^-?\d*[05]$", r"\g<0>.00"),
    "leading zero": (r"^\d*[17]$", r"0\g<0>"),
    "thousands": (r"^(\d{1,3})(\d{3})$", r"\1,\2"),
    "no thousands": (r"^[^(]*,\\!.*", lambda m: re.sub(r",\\! ?", "", m[0])),
    "unit": (r"^\d*[28]$", r"\g<0> \\text{ units}"),
    "no unit": (r"\^\\circ$|\\(text|mbox)\{ .*|^\\\$", ""),
    "degrees": (r"\^\\circ$", r"\\text{ degrees}"),
    "text": (r"^\d*[39]$", r"\\text{\g<0>}"),
    "no text": (r"^\\text\{\(?(\w+)\)?\}$", r"\1"),
    "name": (r"^-?\d*[46]$", r"x = \g<0>"),
    "no name": (r"^[xy] ?(=|\\in) ?", ""),
    "root": (r"^(\d+) ?\\sqrt\{(\d+)\}$", lambda m: rf"\sqrt{{{int(m[1]) ** 2 * int(m[2])}}}"),
    "power": (r"\\sqrt\{(\d+)\}$", r"{\1}^{1/2}"),
    "factors": (r"^(\d+) ?(\\pi|\\sqrt\{\d+\}|[a-z])$", r"\2 \\cdot \1"),
    "brackets": (r"^(\([^,]*\))(\([^,]*\))$", r"\2\1"),
    "terms": (r"^[^,=(&{]*\w ?[-+] ?[^,=(&]*$", terms_reversed),
    "list": (r"^-?\d(, ?-?\d)+$", entries_reversed),
    "boxes": (r"^(-?\d), ?(-?\d)$", r"\2}$ and $\\boxed{\1"),
    "plus or minus": (r"^(\d) \\pm (.*)", r"\1 - \2, \1 + \2"),
    "union": (r"(.*) \\cup (.*)", r"\2 \\cup \1"),
    "sizes": (r"^\(([^()]*)\)$", r"\\left( \1 \\right)"),
    "matrix": (r"(.*)pmatrix(.*)pmatrix", r"\1bmatrix\2bmatrix"),
    "base": (r"_(\d)$", r"_{\1}"),
    "sides": (r"^(.*) = (.*)$", r"\2 = \1"),
}
NEAR_MISSES = {
    "last digit": (r"\d(?=\D*$)", lambda m: str((int(m[0]) + 1) % 10)),
    "sign": (r"^-|^(?=[1-9]|\\d?frac|\\sqrt)", lambda m: "" if m[0] else "-"),
    "inner sign": (r"(?<=[\w ])[-+]", lambda m: "+" if m[0] == "-" else "-"),
    "inverse": (FRACTION, r"\\frac{\2}{\1}"),
    "short decimal": (f"^{FRACTION}$", lambda m: f"{int(m[1]) / int(m[2]) + 1e-4:.4f}"),
    "almost whole": (r"^\d*[05]$", r"\g<0>.001"),
    "no root": (r"\\sqrt", ""),
    "no pi": (r"(?<=\d) ?\\pi", ""),
    "hedge": (r"^\d*[17]$", r"\g<0>\\text{ or }1\g<0>"),
    "hedge in boxes": (r"^\d*[28]$", r"1\g<0>}$ or $\\boxed{\g<0>"),
    "variable": (r"^\d*[39]$", r"\g<0>x"),
    "other variable": (r"\b[a-hj-x]\b", "w"),
    "order": (TUPLE, r"(\3, \2)"),
    "bracket": (r"^\((.*,.*)\)$", r"[\1)"),
    "half of a list": (r"^(-?\d),.*\d$", r"\1"),
    "one sign": (r"\\pm", "+"),
    "anagram": (r"(?<=\\text\{)(\w)(\w)(?=\w)", r"\2\1"),
}


def rewritten(rules, answers):
    for name, (pattern, replacement) in rules.items():
        changed = [(gold, re.sub(pattern, replacement, gold, count=1)) for gold in answers]
        changed = [(gold, answer) for gold, answer in changed if answer != gold]
        assert changed, f"the rule {name} changes no answer"
        yield from ((name, gold, rf"So it is $\boxed{{{answer}}}$.") for gold, answer in changed)


def solutions():
    yield from (("MATH-500", row["answer"], row["solution"]) for row in read("math500"))
    for row in read("gsm8k-model-solutions-first200"):
        gold = row["ground_truth"].rpartition("A: ")[2]
        models = [each for each in row.values() if isinstance(each, dict)]
        yield from (("GSM8K", gold, model["solution"]) for model in models)


def ours(cases):
    program = """include "align";
        {input: {answer: .[1]}, rows: [{row_type: "completion", text: .[2]}]}
        | math_grade.metrics.equivalent == 1"""
    lines = "\n".join(map(json.dumps, cases)).encode()
    output = subprocess.check_output(["jq", "-L", SHARE, program], input=lines)
    return [json.loads(line) for line in output.splitlines()]


def compare(title, cases):
    """Returns the counts of cases, of those that align accepts, and of agreements."""
    counts = Counter(cases=len(cases))
    for (name, gold, text), accepted in zip(cases, ours(cases), strict=True):
        theirs = verify(parse(f"${gold}$"), parse(text))
        counts.update(align=accepted, math_verify=theirs, agree=accepted == theirs)
        if accepted != theirs or accepted and title == "near misses":
            print(f"{name}: {gold} and {text[-70:]!r}: align {accepted}, math-verify {theirs}")
    print(title, dict(counts))
    return counts


logging.disable()
answers = sorted({row["answer"] for row in read("math500")})
real = compare("solutions", list(solutions()))
right = compare("respelled", list(rewritten(RESPELLINGS, answers)))
wrong = compare("near misses", list(rewritten(NEAR_MISSES, answers)))
assert wrong["align"] == 0, "a near miss was accepted"
for counts in real, real + right + wrong:
    assert counts["agree"] >= 0.99 * counts["cases"], counts
