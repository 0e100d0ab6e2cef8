"""The platform in OASIS, with swaylab's four actions and OASIS's cheapest recommender.

OASIS has no cache of replies and no checkpoints, so a restart begins again with a new database.
"""

import asyncio
import os
from pathlib import Path

import jobs
import oasis
from camel.models import OpenAICompatibleModel
from camel.utils import BaseTokenCounter
from oasis import ActionType, AgentGraph, LLMAction, Platform, SocialAgent, UserInfo
from oasis.social_platform.channel import Channel

ACTIONS = [ActionType.CREATE_POST, ActionType.REPOST, ActionType.FOLLOW, ActionType.DO_NOTHING]
DATABASE = os.environ["OASIS_DB_PATH"]


class RoughCounter(BaseTokenCounter):
    """RoughCounter stands in for a tokenizer, which would have to be downloaded."""

    def count_tokens_from_messages(self, messages):
        return len(str(messages)) // 4

    def encode(self, text):
        return list(text.encode())

    def decode(self, token_ids):
        return bytes(token_ids).decode()


async def main():
    Path(DATABASE).unlink(missing_ok=True)
    model = OpenAICompatibleModel(
        "chooser", api_key="unused", url=jobs.URL, token_counter=RoughCounter()
    )
    graph = AgentGraph()
    for user in range(jobs.USERS):
        profile = {"other_info": {"user_profile": jobs.persona(user)}}
        about = UserInfo(f"user{user}", f"User {user}", jobs.persona(user), profile, "twitter")
        graph.add_agent(
            SocialAgent(user, about, model=model, agent_graph=graph, available_actions=ACTIONS)
        )
    shown = {"refresh_rec_post_count": 5, "max_rec_post_len": 5, "following_post_count": 5}
    platform = Platform(DATABASE, Channel(), recsys_type="random", **shown)
    world = oasis.make(agent_graph=graph, platform=platform, database_path=DATABASE)
    await world.reset()
    for _ in range(jobs.ROUNDS):
        await world.step({agent: LLMAction() for _, agent in graph.get_agents()})
    (posts,) = platform.db_cursor.execute("SELECT count(*) FROM post").fetchone()
    await world.close()
    assert posts > 0.9 * jobs.USERS * jobs.ROUNDS  # OASIS refuses a second repost of a post


asyncio.run(main())
