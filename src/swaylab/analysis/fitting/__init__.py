"""Finding the model that best explains how agents changed their answers.

Read the modules in this order:

1. `traces` reads what each agent answered and heard, and `grouping` sorts the agents into kinds.
2. `panel` lays the traces side by side for the opinion models, which `solver` fits.
   `steps` lists the same traces as single steps for the random rules (`step_rule`, `choice_rule`).
3. `resampling` holds runs out, and chooses the simplest model that no larger model reliably beats.
4. `comparison` applies that choice to every model, and `report` words the chosen model.
"""
