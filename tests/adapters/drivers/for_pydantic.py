from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolDenied
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import FunctionModel

from pev.adapters.pydantic_ai import PevCapability
from tests.adapters.drivers import SESSION, Base, Turn


class Driver(Base):
    others = ()

    def model(self):
        async def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            self.parts = {p.tool_call_id: p for p in parts if isinstance(p, ToolReturnPart)}
            batch = self.next_batch({id: p.model_response_str() for id, p in self.parts.items()})
            calls = [ToolCallPart(name, args, id) for id, name, args in batch]
            return ModelResponse(calls or [TextPart("done")])

        return FunctionModel(respond)

    def agent(self):
        return Agent(
            self.model(),
            tools=self.tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[PevCapability(self.harness, wait=self.wait), *self.others],
        )

    async def start(self):
        return await self.run(user_prompt="Go.", conversation_id=SESSION)

    async def resume(self, saved, **answers):
        approvals = {
            id: answer.approved or (answer.reason is not None and ToolDenied(answer.reason))
            for id, answer in answers.items()
        }
        return await self.resume_with(saved, approvals and DeferredToolResults(approvals=approvals))

    async def resume_with(self, saved, results):
        history = ModelMessagesTypeAdapter.validate_json(saved)
        return await self.run(message_history=history, deferred_tool_results=results or None)

    async def run(self, **options):
        self.told = {}
        result = await self.agent().run(**options)
        requests = getattr(result.output, "approvals", [])
        return Turn(self.told, [call.tool_call_id for call in requests], result.all_messages_json())
