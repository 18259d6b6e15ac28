"""How right and how cheap /v1/decisions is, on a server that this starts. Time it on an idle machine.

    python benchmarks/decisions.py speed|accuracy DATA [--rows N]

DATA is a folder with intents.jsonl and receipts.jsonl. docs/performance.md describes them.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from statistics import fmean

ABOUT_A_RECEIPT = [
    "Was it paid in cash?",
    "Is the total above 50?",
    "Does it show a tax amount?",
    "Is it from a restaurant?",
    "Was any change given?",
    "Does it have a phone number?",
    "Was there a discount?",
    "Is it from 2018?",
    "Were more than three items bought?",
    "Does it name the cashier?",
]


class Server:
    def __init__(self, model, log):
        command = [Path(sys.executable).with_name("core"), "serve", model, "--port", "0"]
        self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while not (found := re.search(r"Serving .* at (\S+)\n", text := Path(log.name).read_text())):
            if self.process.poll() is not None:
                sys.exit(text)
            time.sleep(0.2)
        self._url = found[1]

    def post(self, path, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self._url + path, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def decide(self, text, questions, **fields):
        return self.post("/v1/decisions", {"input": text, "questions": questions, **fields})["answers"]

    def chat(self, row, **options):
        options = {"json": row["schema"], "show_schema": False, "on_override": "report", **options}
        body = {"messages": row["messages"], "temperature": 0, "structured_outputs": options}
        return self.post("/v1/chat/completions", body)

    def seconds(self, function, *arguments):
        before = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - before


def text_of(row):
    return row["messages"][-1]["content"]


def intents_of(row):
    return row["schema"]["properties"]["intent"]["enum"]


def classify(server, row):
    choices = [{"value": name} for name in intents_of(row)]
    question = {"type": "choice", "instructions": "Classify this message to a bank.", "choices": choices}
    return server.decide(text_of(row), [question])[0]


def speed(server, intents, receipts, rows):
    def ask(row, count):
        """Each count has its own key, so that neither finds the other's receipt in the cache."""
        questions = [{"type": "predicate", "instructions": each} for each in ABOUT_A_RECEIPT[:count]]
        server.decide(text_of(row), questions, prompt_cache_key=str(count))

    for count in (1, 10):
        ask(intents[0], count)
    pairs = [[server.seconds(ask, row, count) for count in (1, 10)] for row in receipts[:rows]]
    one, ten = map(fmean, zip(*pairs, strict=True))
    print(f"Ten questions take {ten / one:.2f} times as long as one ({ten:.3f} and {one:.3f} s).")

    server.chat(intents[-1])
    first = server.seconds(classify, server, intents[-1])
    pairs = [
        (server.seconds(server.chat, row), server.seconds(classify, server, row)) for row in intents[:rows]
    ]
    plain, decided = map(fmean, zip(*pairs, strict=True))
    print(f"Intents run at {plain / decided:.2f} of plain speed ({decided:.2f} and {plain:.2f} s).")
    print(f"The first request, with its probes, took {first:.1f} s.")


def report(name, outcomes):
    """Each outcome is the probability of the answer, and whether it was right. There are ten equal bins."""
    gaps = [0.0] * 10
    for probability, right in outcomes:
        gaps[min(int(probability * 10), 9)] += probability - right
    error = sum(map(abs, gaps)) / len(outcomes)
    print(
        f"{name}: accuracy {fmean(right for _, right in outcomes):.2f}, calibration error {error:.2f}",
        flush=True,
    )


def accuracy(server, intents, _, rows):
    def outcome(shares, row):
        best = max(shares, key=shares.get)
        return shares[best], best == row["expected"]["intent"]

    def decided(row):
        return {each["value"]: each["probability"] for each in classify(server, row)["probabilities"]}

    def rated(row, **options):
        return server.chat(row, decide=True, confidence=True, **options)["structured_output"]["options"][
            "/intent"
        ]

    chance, outcomes = random.Random(0), []
    for index, row in enumerate(intents[:rows]):
        own, is_true = row["expected"]["intent"], index % 2 == 1
        intent = own if is_true else chance.choice([each for each in intents_of(row) if each != own])
        asked = f"Is this message about {intent.replace('_', ' ').rstrip('?')}?"
        yes = server.decide(text_of(row), [{"type": "predicate", "instructions": asked}])[0]["probability"]
        outcomes.append((max(yes, 1 - yes), (yes > 0.5) == is_true))
    report("Yes or no", outcomes)
    report("Intents", [outcome(decided(row), row) for row in intents[:rows]])
    unlabelled = [rated(row) for row in intents[-40:]]
    priors = {"/intent": {name: fmean(each[name] for each in unlabelled) for name in unlabelled[0]}}
    report(
        "Intents by `decide`, with priors from 40 rows",
        [outcome(rated(row, priors=priors), row) for row in intents[:rows]],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "accuracy"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    arguments = parser.parse_args()
    files = (arguments.data / f"{name}.jsonl" for name in ("intents", "receipts"))
    data = [[json.loads(line) for line in file.read_text().splitlines()] for file in files]
    with tempfile.NamedTemporaryFile("w") as log:
        server = Server(arguments.model, log)
        try:
            {"speed": speed, "accuracy": accuracy}[arguments.measure](server, *data, arguments.rows)
        finally:
            server.process.terminate()
            server.process.wait()


if __name__ == "__main__":
    main()
