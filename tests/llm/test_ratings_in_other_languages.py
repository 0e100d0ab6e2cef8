"""A rating in a short sentence is read in every language, as "I'd say 4" is in English."""

import pytest

from swaylab.llm.speech.parsers import NumberParser
from swaylab.spec.languages import phrasebook_for


@pytest.mark.parametrize(
    ("language", "reply", "rating"),
    [
        ("de", "Ich sage 2 von 5.", "2"),
        ("de", "Ich würde sagen: 4", "4"),
        ("de", "Als Bäuerin sage ich 2.", "2"),
        ("de", "Ich gebe eine 4.", "4"),
        ("de", "Ich sage 2 oder 3.", None),
        ("de", "Ich sage nichts zu den 3 Windrädern.", None),
        ("fr", "Je dirais 4 sur 5.", "4"),
        ("fr", "Je donne un 3.", "3"),
        ("es", "Yo diría 4.", "4"),
        ("es", "Le doy un 2 de 5.", "2"),
        ("pt", "Eu diria 4.", "4"),
        ("pt", "Dou nota 3.", "3"),
        ("zh", "我给4分。", "4"),
    ],
)
def test_a_rating_in_a_short_sentence_is_read(language, reply, rating):
    assert NumberParser(1, 5, phrasebook=phrasebook_for(language)).find(reply) == rating
