import json

from pydantic_ai import (
    Agent,
    CombinedToolset,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ToolApproved,
    ToolDenied,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from pev.adapters.pydantic_ai import PevCapability
from tests.adapters.drivers import Base, Call, Turn


class Driver(Base):
    decider = "pydantic-ai"
    others = ()

    def model(self):
        async def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            self.parts = {p.tool_call_id: p for p in parts if isinstance(p, ToolReturnPart)}
            batch = self.next_batch({id: p.model_response_str() for id, p in self.parts.items()})
            calls = [ToolCallPart(name, args, id) for id, name, args in batch]
            return ModelResponse(calls or [TextPart("done")])

        async def stream(messages, info):
            calls = (await respond(messages, info)).tool_calls
            yield {
                index: DeltaToolCall(
                    call.tool_name, json.dumps(call.args), tool_call_id=call.tool_call_id
                )
                for index, call in enumerate(calls)
            } or "done"

        return FunctionModel(respond, stream_function=stream)

    def agent(self, tools=None):
        return Agent(
            self.model(),
            tools=self.tools if tools is None else tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[PevCapability(self.harness, wait=self.wait), *self.others],
        )

    async def start(self):
        return await self.run(user_prompt="Go.")

    async def resume(self, saved, **answers):
        approvals = {
            id: answer.approved or (answer.reason is not None and ToolDenied(answer.reason))
            for id, answer in answers.items()
        }
        return await self.resume_with(saved, approvals and DeferredToolResults(approvals=approvals))

    async def resume_edited(self, saved, id, args):
        approvals = {id: ToolApproved(override_args=args)}
        return await self.resume_with(saved, DeferredToolResults(approvals=approvals))

    async def resume_with(self, saved, results):
        history = ModelMessagesTypeAdapter.validate_json(saved)
        return await self.run(message_history=history, deferred_tool_results=results or None)

    async def invoke(self, **options):
        return await self.agent().run(**options)

    async def run(self, **options):
        self.told = {}
        result = await self.invoke(**options, conversation_id=self.session)
        requests = getattr(result.output, "approvals", [])
        return Turn(self.told, [call.tool_call_id for call in requests], result.all_messages_json())


class Streaming(Driver):
    async def invoke(self, **options):
        async with self.agent().run_stream_events(**options) as events:
            return [event async for event in events][-1].result


class AddedTools(Driver):
    async def invoke(self, **options):
        return await self.agent(tools=[]).run(**options, toolsets=[FunctionToolset(self.tools)])


class AddedByCapability(Driver):
    def agent(self):
        own = FunctionToolset(self.tools)

        class Adder(AbstractCapability):
            def get_wrapper_toolset(self, toolset):
                return CombinedToolset([toolset, own])

        self.others = [Adder()]
        return super().agent(tools=[])


class InAgentTool(Driver):
    """The inner agent waits, as Pydantic AI would hand its pause to the tool's own code."""

    async def start(self):
        async def ask() -> str:
            inner = Agent(
                self.model(), tools=self.tools, capabilities=[PevCapability(self.harness)]
            )
            return (await inner.run("Go.")).output

        turn = await self.outer([ask], Call("c0", "ask", {})).start()
        return Turn(self.told, turn.paused)
