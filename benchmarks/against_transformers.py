"""Utterances a second: swaylab against the same models called one at a time through transformers.

python benchmarks/against_transformers.py     (needs torch and transformers, and 12 GB)

Loading is left out on both sides. It also checks swaylab's BART against the reference.
"""

import json
import tempfile
import time
from datetime import datetime

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import swaylab
from swaylab.channel.language import UTTERANCE_TOKENS
from swaylab.channel.prompts import Prompts
from swaylab.study.schema import DEFAULT_APPRAISER, DEFAULT_GENERATOR

STUDY = swaylab.Study("belief-disagreement").set({"seeds": 1, "rounds": 3})


def ours() -> tuple[float, dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        calls = swaylab.run(STUDY, folder).calls()
        ended = time.time()
    calls = calls.drop_nulls("round")
    began = datetime.fromisoformat(calls["sent"].min()).timestamp()
    return 60 / (ended - began), calls.filter(role="appraiser").row(0, named=True)


@torch.inference_mode()
def reference(example: dict[str, str]) -> tuple[float, float]:
    writer, reader = (
        name.removeprefix("local/") for name in (DEFAULT_GENERATOR, DEFAULT_APPRAISER)
    )
    generator = AutoModelForCausalLM.from_pretrained(writer, dtype=torch.float32)
    appraiser = AutoModelForSequenceClassification.from_pretrained(reader)
    chat, pairs = AutoTokenizer.from_pretrained(writer), AutoTokenizer.from_pretrained(reader)
    premise, *claims = example["prompt"].split("\n? ")

    def logits(text: str) -> np.ndarray:
        return appraiser(
            **pairs([text] * len(claims), claims, padding=True, return_tensors="pt")
        ).logits.numpy()

    gap = np.abs(logits(premise) - json.loads(example["reply"])[0]["logits"]).max()
    began, stances = time.perf_counter(), range(0, 9, 2)
    for stance in stances:
        messages = Prompts({}).generator(STUDY._trials[0].settings.topics[0], stance, "")
        prompt = chat.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        written = generator.generate(
            **prompt, do_sample=True, temperature=0.9, max_new_tokens=UTTERANCE_TOKENS
        )
        logits(chat.decode(written[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True))
    return len(stances) / (time.perf_counter() - began), gap


if __name__ == "__main__":
    fast, example = ours()
    slow, gap = reference(example)
    print(
        f"swaylab {fast:.3f}, transformers {slow:.3f} utterances a second: {fast / slow:.1f} times"
    )
    print(f"The appraiser's logits differ from the reference by at most {gap:.3f}")
