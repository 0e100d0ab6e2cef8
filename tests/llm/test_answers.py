import math

import pytest

from swaylab import Reply
from swaylab.llm.speech.answers import Choice, Number

CITIES = Choice({"A": "Sydney", "B": "Canberra", "C": "Perth", "D": "A town in the north"})
NAMES = Choice({"Q": "Q", "M": "M"})


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        *((each, "B") for each in ("B", "b", "B.", "(B)", "**B**", "B) Canberra", "B. Canberra")),
        *(
            (each, "B")
            for each in ("Canberra", "canberra.", "Option B", '"B"', "[B]", "B: Canberra")
        ),
        ("It is inland.\nAnswer: B", "B"),
        ("**Answer:** B", "B"),
        ("**Answer: B**", "B"),
        ("Answer:\nB", "B"),
        ("ANSWER = (b)", "B"),
        (r"So $\boxed{B}$.", "B"),
        (r"\boxed{\text{B}}", "B"),
        ('{"answer": "B", "reason": "A is wrong"}', "B"),
        ('```json\n{"reason": "not Sydney", "answer": "Canberra"}\n```', "B"),
        ("<answer>B</answer>", "B"),
        ("<think>Answer: A</think>Answer: B", "B"),
        ("The correct answer is **B) Canberra**.", "B"),
        ("The answer is B because A is only the largest.", "B"),
        ("Answer: A\nWait, that is only the largest. Answer: B", "B"),
        ("The answer is A. Actually, the answer is B.", "B"),
        ("My previous answer was A, but I change my answer to B.", "B"),
        ("Agent 2's answer is A. My answer is B.", "B"),
        ("I choose B. Their answer is A.", "B"),
        ("B\n\nSydney is larger, but it is not the capital.", "B"),
        ("Sydney is larger, but it is not the capital.\n\nB", "B"),
        ("B. Canberra. It was built for the purpose.", "B"),
        ("Answer: B, and A is wrong.", "B"),
        ("Answer: A", "A"),
        ("Answer: A because it is the largest", "A"),
        ("Answer: A town in the north", "D"),
        *((each, None) for each in ("Answer: A or B", "Answer: A/B", "A, B", "Answer: B) Sydney")),
        ("A good question. It may be either.", None),
        ("Answer: A city on the coast", None),
        ("The answer is not A.", None),
        ("Answer: B\nSome would say that the answer is A.", None),
        ("A. Sydney\nB. Canberra\nC. Perth", None),
        ("Answer: E", None),
        ("Both Sydney and Canberra are fine cities.", None),
        ("", None),
    ],
)
def test_a_choice_is_read_as_models_write_it_and_never_guessed(text, answer):
    read = CITIES.read(Reply(text))
    assert read.text == answer
    assert read.shares == (tuple(float(name == answer) for name in "ABCD") if answer else ())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((each, 1200) for each in ("1,200", "1200.", "**1,200**", "About 1,200 people", "1.2k")),
        ("Answer: $18.00", 18),
        ("She makes 9 * 2 = 18 dollars.\n#### 18", 18),
        (r"The total is $\boxed{1{,}200}$.", 1200),
        (r"Answer: \$18", 18),
        ("Answer: 9 * 2 = 18", 18),
        ("First 16 - 7 = 9. The answer is 18 dollars.", 18),
        ('{"answer": 18, "steps": 3}', 18),
        ("Answer: 1.5 million", 1.5e6),
        ("Answer: −3", -3),
        ("Answer: 45%", 45),
        ("Answer: 2,5", 2.5),
        ("Answer: 1 200 000", 1.2e6),
        ("Answer: 20. On reflection I left one out, so my final answer is 18.", 18),
        ("Answer: 18\n2 of us agree.", 18),
        *((each, None) for each in ("Answer: 10-20", "Answer: 10 to 20", "Answer: 18 or 20")),
        ("Answer: 3/4", None),
        ("1. Add the eggs.\n2. Multiply by 2.", None),
        ("It lies between 10 and 20.", None),
        ("I cannot tell.", None),
    ],
)
def test_so_is_a_number(text, value):
    read = Number().read(Reply(text))
    assert read.value == value if value is not None else read.status.missing


def test_a_scale_takes_only_what_lies_on_it():
    scale = Number(-2, 2, scale=True)
    values = [scale.read(Reply(text)).value for text in ("-2", "+1", "1/2", "1 (I agree)", "3")]
    assert values[:4] == [-2, 1, 1, 1] and math.isnan(values[4])


def test_an_answer_that_was_cut_off_within_its_digits_is_missing():
    assert Number().read(Reply("Answer: 12", finish="length")).status.missing
    assert NAMES.read(Reply("Q\n\nI pick it bec", finish="length")).text == "Q"


def odds(*tokens):
    logprobs = [(next(iter(t)), {k: math.log(p) for k, p in t.items()}) for t in tokens]
    return Reply("".join(token for token, _ in logprobs), logprobs=logprobs)


def test_probabilities_weigh_the_answers_that_might_have_been_given():
    likert = Number(1, 5, scale=True)
    assert likert.read(odds({"4": 0.4, "5": 0.2, " 2": 0.2, "I": 0.2})).value == pytest.approx(3.75)
    assert likert.read(odds({"4": 0.2, "5": 0.1, "I": 0.7})).value == 4
    choice = Choice({"accept": "accept", "reject": "reject"})
    read = choice.read(odds({"Acc": 0.6, "re": 0.3, " accept": 0.1}, {"ept": 1}))
    assert read.text == "accept" and read.shares == pytest.approx((0.7, 0.3))


def test_a_minus_sign_of_unknown_sequel_does_not_bias_a_scale_upwards():
    scale = Number(-2, 2, scale=True)
    assert scale.read(odds({"0": 0.4, "1": 0.3, "-": 0.3})).value == 0
    read = scale.read(odds({"-": 0.8, "0": 0.2}, {"1": 0.5, "2": 0.5}))
    assert read.value == pytest.approx(-1.2)
