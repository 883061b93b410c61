"""A graph of agents that answers business questions with checked numbers.

A question's way, from `swarm ask` or the Ask page to the stored report:

    graph, state, agents/   the nodes, and what they tell each other
    sql_stage               the SQL specialist's work on each part of the question, which uses:
      querying/               tying the words to the data, then running a plan's query or the model's
      language/, data/        what the words say, and what the tables hold
      planning/               from both to a typed plan, and from that to SQL
    library, web/           the research agent's sources
    reporting/, export/     from rows to sentences, their checks, and the report in each format
    memory/                 storing the report, and offering it again

`conversations` reads all that back for display. The classes in `state` are stored in checkpoints under their module's
name, so they cannot move.
"""
