"""The survey in EDSL, on this machine, with its default cache of replies and no limit on pace."""

import jobs
from edsl import Agent, AgentList, Model, QuestionLinearScale, Survey

people = AgentList([Agent(traits={"persona": jobs.persona(n)}) for n in range(jobs.RESPONDENTS)])
questions = [
    QuestionLinearScale(question_name=name, question_text=text, question_options=[1, 2, 3, 4, 5])
    for name, text in jobs.QUESTIONS.items()
]
model = Model("rater", service_name="openai_compatible", rpm=10**7, tpm=10**10)
job = Survey(questions).by(people).by(model)
local = {"disable_remote_inference": True, "disable_remote_cache": True, "offload_execution": False}
# This is swaylab's default concurrency. With EDSL's default of 400, a kill loses many more calls.
results = job.run(max_concurrency=16, **local)

assert None not in results.select("answer.trust").to_list()
