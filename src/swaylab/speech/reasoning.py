"""Taking a model's reasoning out of its reply, in any of the usual markups, closed or cut off."""

import re

_TAG = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad)"
# Each way of opening reasoning, with the way in which it closes.
_MARKUPS = [
    (rf"<{_TAG}(?:\s[^<>]*)?>", rf"</{_TAG}>"),
    (rf"\[{_TAG}\]", rf"\[/{_TAG}\]"),
    ("◁think▷", "◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|think\|>", r"<\|/think\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final(?:<\|constrain\|>\w+)?"),
    (r"\Aanalysis(?-i:(?=[A-Z\d\"“]))", r"assistant ?final"),
    (r"\AThinking\.\.\.\n", r"\.\.\.done thinking\."),
    (r"\AHere is my thought process:", r"Here is my response:"),
]
_BLOCKS = [
    *(rf"{opens}.*?(?:{closes}|\Z)" for opens, closes in _MARKUPS),
    r"```(?:think|thinking|reasoning)\n.*?(?:```|\Z)",
    r"<details[^>]*reasoning[^>]*>.*?(?:</details>|\Z)",
]
_BLOCK = re.compile("|".join(_BLOCKS), re.DOTALL | re.IGNORECASE)
# A template may have opened the reasoning already, so that the reply only closes it.
_CLOSE = re.compile("|".join(closes for _, closes in _MARKUPS), re.IGNORECASE)
CHAT_TOKEN = re.compile(
    r"<\|(?:im_)?start\|>assistant|<\|[\w/]+\|>|<｜[^｜<>]+｜>|</?s>|<(?:start|end)_of_turn>"
)
# Reasoning without any markup gives itself away by talking about its task.
_ABOUT_THE_TASK = re.compile(
    r"[\W_]*(?:thinking|thought) process[\s*]*:"
    r"|(?:[\w'’]+[,.!]? ){0,6}?the user (?:wants me|asks|is asking|has asked|asked me|wants an? )"
    r"|\W*we (?:need to|must|are asked to) (?:output|respond as|voice the given|role-?play)",
    re.IGNORECASE,
)
_THINKING_ALOUD = re.compile(
    r"\W*(?:(?:okay|ok|alright|hmm+|so|first)\W+){1,3}(?:let['’]?s (?:see|tackle|think|break)"
    r"|let me (?:think|see|start|figure|plan|unpack|break)|i need to|the user)",
    re.IGNORECASE,
)


def spoken(text: str, cut_off: bool = False) -> str:
    """What is left when reasoning and chat tokens are gone. It is empty if that was all."""
    text = _CLOSE.split(_BLOCK.sub("", text.strip()))[-1]
    text = CHAT_TOKEN.sub("", text).strip()
    unmarked = _ABOUT_THE_TASK.match(text) or (cut_off and _THINKING_ALOUD.match(text))
    return "" if unmarked else text


def reasoned(text: str) -> bool:
    """Whether a reply is all reasoning."""
    return bool(text.strip()) and not spoken(text, cut_off=True)
