"""Readers for the logs that the code of published papers on multi-agent debate saves."""

import re
from typing import Any

from swaylab.io.cells import as_cell
from swaylab.io.transcripts.conversation import (
    Chat,
    LogReader,
    has,
    inside,
    is_list_of,
    records_at,
    words_in,
)


def _du(value: Any, _: str) -> list[Chat] | None:
    """Read {question: [chats, truth]} (Du et al., arXiv:2305.14325), with a chat for each agent."""
    if not (isinstance(value, dict) and value):
        return None
    if not all(is_list_of(inside(each, 0, 0), "role") for each in value.values()):
        return None
    debates = []
    for number, (question, entry) in enumerate(value.items(), 1):
        debate = Chat(f"task {number}", words_in(question), as_cell(inside(entry, 1)))
        # A question with options has them only in its first prompt.
        prompt = words_in(inside(entry, 0, 0, 0, "content"))
        debate.task = prompt if "A) " in prompt and "A) " not in question else debate.task
        for agent, chat in enumerate(entry[0]):
            replies = (each for each in records_at(chat) if each.get("role") == "assistant")
            for round_, reply in enumerate(replies):
                debate.say(agent, reply.get("content"), round_)
        debates.append(debate)
    return debates


def _debate_or_vote(value: Any, file: str) -> list[Chat] | None:
    """Read one task of Choi, Zhu and Li (arXiv:2508.17536). Its file's name gives the network."""
    if not (has(value, "0") and isinstance(inside(value, "0", "responses"), dict)):
        return None
    debate = Chat(truth=as_cell(value["0"].get("answer")))
    for round_ in range(len(value)):
        responses = inside(value, str(round_), "responses")
        for agent, text in responses.items() if isinstance(responses, dict) else ():
            debate.say(agent, text, round_)
    team = list(dict.fromkeys(turn.speaker for turn in debate.turns))
    if "_SPARSE" in file:  # a ring
        debate.hears = {a: [team[at - 1], team[(at + 1) % len(team)]] for at, a in enumerate(team)}
    elif "_CENTRAL" in file:  # a star around the first agent
        debate.hears = {agent: team[:1] if at else team[1:] for at, agent in enumerate(team)}
    return [debate]


def _reconcile(value: Any, _: str) -> list[Chat] | None:
    """Read one task of ReConcile (Chen, Saha and Bansal, arXiv:2309.13007), saved as JSON."""
    if not has(value, "gold_answer"):
        return None
    debate = Chat(truth=as_cell(value["gold_answer"]))
    for key, output in value.items():
        if (found := re.fullmatch(r"(\w+)_output_(\d{1,3})", key)) and has(output, "answer"):
            text = f"{as_cell(output.get('reasoning'))}\nFinal answer: {as_cell(output['answer'])}"
            debate.say(found[1], text, int(found[2]))
    return [debate] if debate.turns else None


def _who_and_when(value: Any, _: str) -> list[Chat] | None:
    """Read one task of Who&When (Zhang et al., arXiv:2505.00212)."""
    if not has(value, "history", "mistake_agent"):
        return None
    chat = Chat(truth=as_cell(value.get("ground_truth")))
    chat.ask(value.get("question"))
    for message in records_at(value, "history"):
        speaker, _, aside = as_cell(message.get("name") or message.get("role")).partition(" (")
        is_spoken = not aside or aside.startswith("->")  # the others are thoughts and conditions
        chat.say(speaker, message.get("content") if is_spoken else None)
    return [chat]


PAPER_READERS = (
    LogReader("Du et al. debate", _du),
    LogReader("Debate or Vote", _debate_or_vote),
    LogReader("ReConcile", _reconcile),
    LogReader("Who&When", _who_and_when),
)
