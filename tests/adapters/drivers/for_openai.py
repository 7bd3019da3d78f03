from agents import Agent, FunctionTool, RunConfig, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import pev
from pev.adapters.openai_agents import govern
from tests.adapters.drivers import Base, Call, Turn


class Driver(Base):
    decider = "openai-agents"

    def model(self):
        def respond(call):
            outputs = [item for item in call.input if item.get("type") == "function_call_output"]
            batch = self.next_batch({item["call_id"]: str(item["output"]) for item in outputs})
            calls = [function_call(name, args, call_id=id) for id, name, args in batch]
            return calls or [assistant_message("done")]

        return ScriptedModel([ModelStep.respond(respond) for _ in range(10)])

    def ungoverned(self, **options):
        tools = [t if isinstance(t, FunctionTool) else function_tool(t) for t in self.tools]
        return Agent(**{"name": "clerk", "model": self.model(), "tools": tools, **options})

    def agent(self):
        return govern(self.ungoverned(), self.harness, wait=self.wait)

    async def start(self):
        return await self.run(self.agent(), "Go.")

    async def resume(self, saved, **answers):
        agent = self.agent()
        state = await RunState.from_string(agent, saved.decode())
        for item in state.get_interruptions():
            if (answer := answers.get(item.raw_item.call_id)) is None:
                continue
            if answer.approved:
                state.approve(item)
            else:
                state.reject(item, rejection_message=answer.reason)
        return await self.run(agent, state)

    async def invoke(self, agent, input, config):
        return await Runner.run(agent, input, run_config=config)

    async def run(self, agent, input):
        self.told = {}
        config = RunConfig(group_id=self.session, tracing_disabled=True)
        with pev.context(session_id=None if self.wait else self.session):
            result = await self.invoke(agent, input, config)
        paused = [item.raw_item.call_id for item in result.interruptions]
        return Turn(self.told, paused, result.to_state().to_string().encode() if paused else b"")


class Streaming(Driver):
    async def invoke(self, agent, input, config):
        result = Runner.run_streamed(agent, input, run_config=config)
        async for _ in result.stream_events():
            pass
        return result


class AddedTools(Driver):
    def agent(self):
        whole = self.ungoverned()
        return govern(whole.clone(tools=[]), self.harness, wait=self.wait).clone(tools=whole.tools)


class AfterHandoff(Driver):
    def agent(self):
        front = self.outer([], Call("c0", "transfer_to_clerk", {}))
        agent = front.ungoverned(name="front", handoffs=[self.ungoverned()])
        return govern(agent, self.harness, wait=self.wait)


class InAgentTool(Driver):
    needs_answer = True

    def agent(self):
        tool = self.ungoverned().as_tool("ask", "Ask the clerk.")
        front = self.outer([tool], Call("c0", "ask", {"input": "Go."}))
        return govern(front.ungoverned(name="front"), self.harness, wait=self.wait)
