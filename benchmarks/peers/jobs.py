"""The three jobs that every tool is given. Each tool's program imports its sizes and texts here."""

import os

URL = os.environ.get("MOCK_URL")
# If this is set, a program that can save checkpoints saves them, and goes on from the latest.
CHECKPOINTS = bool(os.environ.get("CHECKPOINTS"))

# The survey: each respondent answers each question, on a scale from 1 to 5.
RESPONDENTS = 500
QUESTIONS = {
    "support": "How much do you support a fee for parking in the town centre?",
    "trust": "How much do you trust your town council?",
}

# The conversation: agents on a ring each write MESSAGES messages, and forget nothing.
TALKERS, MESSAGES = 50, 10
TOPIC = {"for": "The town should build railways", "against": "The town should build roads"}
TASK = f"Say in at most 40 words what you think: {TOPIC['for']}, or {TOPIC['against']}?"

# The platform: every user sees up to ten posts in each round, and then acts.
USERS, ROUNDS = 100, 5


def persona(number: int) -> str:
    """Return a different persona for each agent."""
    job = ("nurse", "farmer", "teacher", "plumber", "student")[number % 5]
    return f"Person {number}, a {18 + number % 70}-year-old {job}"


def neighbours(talker: int) -> list[int]:
    """Return the four agents who hear an agent in the conversation."""
    return [(talker + step) % TALKERS for step in (-2, -1, 1, 2)]
