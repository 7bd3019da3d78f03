from agents import Agent, FunctionTool, RunConfig, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import pev
from pev.adapters.openai_agents import govern
from tests.adapters.drivers import SESSION, Base, Turn


class Driver(Base):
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

    async def run(self, agent, input):
        self.told = {}
        config = RunConfig(group_id=SESSION, tracing_disabled=True)
        with pev.context(session_id=None if self.wait else SESSION):
            result = await Runner.run(agent, input, run_config=config)
        paused = [item.raw_item.call_id for item in result.interruptions]
        return Turn(self.told, paused, result.to_state().to_string().encode() if paused else b"")
