import asyncio
import pickle
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from pev.adapters.langchain import PevMiddleware, tool_node
from tests.adapters.drivers import SESSION, Base, Turn

CONFIG = {"configurable": {"thread_id": SESSION}}


class Scripted(BaseChatModel):
    driver: Any
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.driver.messages = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
        batch = self.driver.next_batch({id: m.text for id, m in self.driver.messages.items()})
        calls = [{"id": id, "name": name, "args": args} for id, name, args in batch]
        message = AIMessage("" if calls else "done", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


class Driver(Base):
    others = ()

    def model(self):
        return Scripted(driver=self)

    def graph(self, saver):
        middleware = [*self.others, PevMiddleware(self.harness, wait=self.wait)]
        return create_agent(self.model(), self.tools, middleware=middleware, checkpointer=saver)

    async def invoke(self, graph, input):
        return await graph.ainvoke(input, CONFIG)

    async def start(self):
        return await self.run(InMemorySaver(), {"messages": [("user", "Go.")]})

    async def resume(self, saved, **answers):
        replies = {
            id: {**request, **answers[call_id]._asdict()}
            for call_id, (id, request) in pickle.loads(saved)["requests"].items()
            if call_id in answers
        }
        return await self.resume_with(saved, replies or None)

    async def resume_with(self, saved, value):
        saver, stored = InMemorySaver(), pickle.loads(saved)
        saver.storage[SESSION].update(stored["storage"])
        saver.writes.update(stored["writes"])
        saver.blobs.update(stored["blobs"])
        return await self.run(saver, None if value is None else Command(resume=value))

    async def run(self, saver, input):
        self.told = {}
        self.state = await self.invoke(self.graph(saver), input)
        requests = {}
        for item in self.state.get("__interrupt__", []):
            own = not isinstance(item.value, dict)
            key = item.value if own else (await self.harness.run(item.value["run_id"])).call_id
            requests[key] = (item.id, item.value)
        stored = {
            "storage": dict(saver.storage[SESSION]),
            "writes": dict(saver.writes),
            "blobs": dict(saver.blobs),
            "requests": requests,
        }
        return Turn(self.told, list(requests), pickle.dumps(stored))


class SyncDriver(Driver):
    async def invoke(self, graph, input):
        return await asyncio.to_thread(graph.invoke, input, CONFIG)


class NodeDriver(Driver):
    schema = MessagesState

    def graph(self, saver):
        model, graph = self.model(), StateGraph(self.schema)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", tool_node(self.tools, self.harness, wait=self.wait))
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", tools_condition)
        graph.add_edge("tools", "model")
        return graph.compile(checkpointer=saver)


class SyncNodeDriver(NodeDriver, SyncDriver):
    pass
