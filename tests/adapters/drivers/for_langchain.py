import asyncio
import pickle
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from pev.adapters.langchain import PevMiddleware, tool_node
from tests.adapters.drivers import SESSION, Base, Call, Turn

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
    decider = "langgraph"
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
        return await self.run(self.restore(saved), None if value is None else Command(resume=value))

    async def resume_edited(self, saved, id, args):
        saver = self.restore(saved)
        graph = self.graph(saver)
        message = (await graph.aget_state(CONFIG)).values["messages"][-1]
        message.tool_calls = [
            {**c, "args": args} if c["id"] == id else c for c in message.tool_calls
        ]
        await graph.aupdate_state(CONFIG, {"messages": [message]}, as_node="model")
        return await self.run(saver, None)

    def restore(self, saved):
        saver, stored = InMemorySaver(), pickle.loads(saved)
        saver.storage[SESSION].update(stored["storage"])
        saver.writes.update(stored["writes"])
        saver.blobs.update(stored["blobs"])
        return saver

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


class Streaming(Driver):
    async def invoke(self, graph, input):
        return [state async for state in graph.astream(input, CONFIG, stream_mode="values")][-1]


class AddedTools(Driver):
    def graph(self, saver):
        tools = {function.__name__: tool(function) for function in self.tools}

        @wrap_tool_call
        async def add(request, handler):
            return await handler(request.override(tool=tools[request.tool_call["name"]]))

        middleware = [add, PevMiddleware(self.harness, wait=self.wait)]
        return create_agent(self.model(), [], middleware=middleware, checkpointer=saver)


class InSubgraph(NodeDriver):
    def graph(self, saver):
        outer = StateGraph(MessagesState).add_node("clerk", super().graph(None))
        return outer.add_edge(START, "clerk").compile(checkpointer=saver)


class InAgentTool(Driver):
    def graph(self, saver):
        inner = super().graph(None)

        async def ask() -> str:
            """Ask the clerk."""
            return (await inner.ainvoke({"messages": [("user", "Go.")]}))["messages"][-1].text

        return self.outer([ask], Call("c0", "ask", {})).graph(saver)
