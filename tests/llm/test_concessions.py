"""A courtesy is not a change of mind."""

import pytest

from swaylab.llm.speech.concessions import held

VIEW = "I firmly believe that offices foster collaboration."


@pytest.mark.parametrize(
    "text",
    [
        f"While remote work has its advantages, {VIEW}",
        f"Although home is quieter, cheaper and nearer, {VIEW}",
        f"I understand the appeal of remote work. However, {VIEW}",
        f"Remote work saves time, but {VIEW}",
        f"Having heard the case for home, {VIEW}",
        f"People do need time to rest. Even so, {VIEW}",
        f"Some people say that home is best. {VIEW}",
        f"{VIEW[:-1]}, even if commuting is tiring.",
    ],
)
def test_only_the_view_that_is_held_remains(text):
    assert held(text) == VIEW


@pytest.mark.parametrize(
    "text",
    [
        VIEW,
        "Offices are sociable, but I am torn.",
        "While offices are sociable, I think that both have their place.",
        "While offices are sociable, homes are quiet, and I see merit in both.",
        "Offices are sociable. Homes are quiet.",
        "Offices are sociable, but homes are certainly quiet.",
        "Many people think that offices are best, but I don't.",
        "Some people don't believe in offices, but I certainly do.",
        "While you say that offices help, I strongly disagree.",
        "",
    ],
)
def test_a_plain_or_torn_text_is_read_whole(text):
    assert held(text) == text
