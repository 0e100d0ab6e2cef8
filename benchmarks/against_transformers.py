"""Utterances a second: swaylab against the same models called one at a time through transformers.

python benchmarks/against_transformers.py     (needs torch and transformers, and 12 GB)

Loading counts against swaylab alone. It also checks swaylab's BART against the reference.
"""

import json
import tempfile
import time
from datetime import datetime

import numpy as np
import polars as pl
import torch
from speed import timed
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import swaylab
from swaylab.dynamics.stances import STANCES
from swaylab.speech.prompts import Prompts
from swaylab.speech.roles import UTTERANCE_TOKENS
from swaylab.study.description import Description
from swaylab.study.schema import DEFAULT_APPRAISER, DEFAULT_GENERATOR

NAME = "belief-disagreement"  # 20 agents for 20 rounds, who keep many stances in use


def ours() -> tuple[dict[str, float], dict[str, str]]:
    """Utterances a second, and one appraiser call. Early rounds have no prompt read yet."""
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = timed("-m", "swaylab", "run", NAME, "--set", "seeds=1", "--out", folder)
        calls = swaylab.load(folder).calls().drop_nulls("round")
    print(f"20 agents for 20 rounds, command to page: {seconds:.0f} s, {peak:.2f} GB", flush=True)
    starts = calls.group_by("round").agg(pl.col("sent").min()).sort("round")["sent"]
    first, fourth = (datetime.fromisoformat(starts[index]) for index in (0, 3))
    rates = {
        "the whole command": 400 / seconds,
        "the first three rounds": 60 / (fourth - first).total_seconds(),
    }
    return rates, calls.filter(role="appraiser").row(0, named=True)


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
    topic = Description.of(NAME).settings[0].topics[0]
    began, stances = time.perf_counter(), range(STANCES)
    for stance in stances:
        messages = Prompts({}).generator(topic, stance, "")
        prompt = chat.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        written = generator.generate(
            **prompt, do_sample=True, temperature=0.9, max_new_tokens=UTTERANCE_TOKENS
        )
        logits(chat.decode(written[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True))
    return len(stances) / (time.perf_counter() - began), gap


if __name__ == "__main__":
    rates, example = ours()
    slow, gap = reference(example)
    print(f"transformers: {slow:.3f} utterances a second")
    for span, fast in rates.items():
        print(f"swaylab, over {span}: {fast:.3f}, or {fast / slow:.1f} times")
    print(f"The appraiser's logits differ from the reference by at most {gap:.3f}")
