"""Read runs that were made elsewhere: panels of people, and the logs of other agent frameworks.

Reading has two stages. First a file becomes a `Table` with one row for each turn or answer
(`read.py`). Then that table becomes one `Transcript` for each run (`runs.py`). Only the first stage
knows how a file is laid out, so a reader of another layout has only to produce such a table.

The saved conversations of agent frameworks take another path, which needs no flags. `logs.py`
recognises them.
"""
