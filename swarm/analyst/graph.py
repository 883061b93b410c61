"""The analyst: an ordinary LangGraph graph, which workers serve under the name `analyst`."""

from langgraph.graph import END, START, StateGraph

from swarm.analyst.agents.analyst import analyst
from swarm.analyst.agents.critic import critic
from swarm.analyst.agents.diagnostics import diagnostics
from swarm.analyst.agents.memory_gateway import memory_gateway
from swarm.analyst.agents.planner import planner
from swarm.analyst.agents.reporter import reporter
from swarm.analyst.agents.research import research
from swarm.analyst.agents.router import router
from swarm.analyst.agents.sql_specialist import sql_specialist
from swarm.analyst.state import Outcome, Question, State

graph = (
    StateGraph(State, input_schema=Question, output_schema=Outcome)
    .add_node(memory_gateway, destinations=("planner", END))
    .add_node(planner)
    .add_node(router, destinations=("diagnostics", "research"))
    .add_node(diagnostics, destinations=("diagnostics", "sql_specialist", "analyst"))
    .add_node(sql_specialist, destinations=("analyst", "diagnostics"))
    .add_node(research)
    .add_node(analyst, defer=True)  # until both branches are done
    .add_node(critic, destinations=("analyst", "reporter"))
    .add_node(reporter)
    .add_edge(START, "memory_gateway")
    .add_edge("planner", "router")
    .add_edge("research", "analyst")
    .add_edge("analyst", "critic")
    .compile()
)
