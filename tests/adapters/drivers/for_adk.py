import json
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.genai.types import Content, FunctionCall, FunctionResponse, Part

from pev.adapters.adk import PevPlugin
from tests.adapters.drivers import SESSION, Base, Turn

CONFIRM = "adk_request_confirmation"


class Scripted(BaseLlm):
    driver: Any

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        responses = [part.function_response for part in parts if part.function_response]
        told = {item.id: json.dumps(item.response, default=str) for item in responses}
        calls = [
            Part(function_call=FunctionCall(id=id, name=name, args=args))
            for id, name, args in self.driver.next_batch(told)
        ]
        yield LlmResponse(content=Content(role="model", parts=calls or [Part(text="done")]))


class Driver(Base):
    options = config = None

    def model(self):
        return Scripted(model="scripted", driver=self)

    async def start(self):
        return await self.run([], [Part(text="Go.")])

    async def resume(self, saved, **answers):
        events = Session.model_validate_json(saved).events
        parts = []
        for call_id, id in _open_requests(events).items():
            response = {}
            if answer := answers.get(call_id):
                response = {"confirmed": answer.approved, "payload": {"reason": answer.reason}}
            reply = FunctionResponse(id=id, name=CONFIRM, response=response)
            parts.append(Part(function_response=reply))
        return await self.run(events, parts)

    async def run(self, events, parts):
        self.told = {}
        agent = LlmAgent(name="clerk", model=self.model(), tools=self.tools, **self.options or {})
        app = App(name="shop", root_agent=agent, plugins=[PevPlugin(self.harness, wait=self.wait)])
        sessions, where = InMemorySessionService(), {"user_id": "user", "session_id": SESSION}
        session = await sessions.create_session(app_name="shop", **where)
        for event in events:
            await sessions.append_event(session, event)
        runner = Runner(app=app, session_service=sessions)
        message = Content(role="user", parts=parts)
        async for _ in runner.run_async(**where, new_message=message, run_config=self.config):
            pass
        session = await sessions.get_session(app_name="shop", **where)
        paused = list(_open_requests(session.events))
        return Turn(self.told, paused, session.model_dump_json().encode())


def _open_requests(events):
    """The id of each unanswered request, by the id of the call that it is about."""
    answered = {reply.id for event in events for reply in event.get_function_responses()}
    return {
        call.args["originalFunctionCall"]["id"]: call.id
        for event in events
        for call in event.get_function_calls()
        if call.name == CONFIRM and call.id not in answered
    }
