import asyncio
import json
from contextlib import asynccontextmanager
from typing import Any

from google.adk.agents import LiveRequestQueue, LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.models.base_llm_connection import BaseLlmConnection
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools import AgentTool, FunctionTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import Workflow, node
from google.genai.types import Content, FunctionCall, FunctionResponse, Part

from pev.adapters.adk import PevPlugin
from tests.adapters.drivers import SESSION, Base, Call, Turn

CONFIRM = "adk_request_confirmation"
WHERE = {"user_id": "user", "session_id": SESSION}


class Scripted(BaseLlm):
    driver: Any

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        responses = [part.function_response for part in parts if part.function_response]
        told = {item.id: json.dumps(item.response, default=str) for item in responses}
        response = _response(self.driver.next_batch(told))
        if stream:
            yield response.model_copy(update={"partial": True}, deep=True)
        yield response

    @asynccontextmanager
    async def connect(self, llm_request):
        yield Connection(self.driver)


def _response(batch):
    calls = [
        Part(function_call=FunctionCall(id=id, name=name, args=args)) for id, name, args in batch
    ]
    return LlmResponse(content=Content(role="model", parts=calls or [Part(text="done")]))


class Driver(Base):
    decider = "adk"
    options = config = None

    def model(self):
        return Scripted(model="scripted", driver=self)

    def agent(self):
        return LlmAgent(name="clerk", model=self.model(), tools=self.tools, **self.options or {})

    async def start(self):
        return await self.run([], [Part(text="Go.")])

    async def resume(self, saved, **answers):
        events = Session.model_validate_json(saved).events
        parts = []
        for call_id, request in self.open_requests(events).items():
            response = {}
            if answer := answers.get(call_id):
                payload = {"reason": answer.reason, "by": answer.by}
                response = {"confirmed": answer.approved, "payload": payload}
            reply = FunctionResponse(id=request.id, name=request.name, response=response)
            parts.append(Part(function_response=reply))
        return await self.run(events, parts)

    async def runner(self, events):
        plugins = [PevPlugin(self.harness, wait=self.wait)]
        sessions = InMemorySessionService()
        session = await sessions.create_session(app_name="shop", **WHERE)
        for event in events:
            await sessions.append_event(session, event)
        app = App(name="shop", root_agent=self.agent(), plugins=plugins)
        return Runner(app=app, session_service=sessions)

    async def run(self, events, parts):
        self.told = {}
        runner, message = await self.runner(events), Content(role="user", parts=parts)
        async for _ in runner.run_async(**WHERE, new_message=message, run_config=self.config):
            pass
        session = await runner.session_service.get_session(app_name="shop", **WHERE)
        paused = list(self.open_requests(session.events))
        return Turn(self.told, paused, session.model_dump_json().encode())

    def open_requests(self, events):
        """Each unanswered request, by the id of the call that it is about."""
        return {
            call.args["originalFunctionCall"]["id"] if call.name == CONFIRM else call.id: call
            for call in _unanswered(events)
        }


def _unanswered(events):
    answered = {reply.id for event in events for reply in event.get_function_responses()}
    calls = (call for event in events for call in event.get_function_calls())
    return [c for c in calls if c.name.startswith("adk_request_") and c.id not in answered]


class Streaming(Driver):
    config = RunConfig(streaming_mode=StreamingMode.SSE)


class AddedTools(Driver):
    def agent(self):
        functions = self.tools

        class Toolset(BaseToolset):
            async def get_tools(self, readonly_context=None):
                return [FunctionTool(function) for function in functions]

        return LlmAgent(name="clerk", model=self.model(), tools=[Toolset()])


class AfterTransfer(Driver):
    def agent(self):
        front = self.outer([], Call("c0", "transfer_to_agent", {"agent_name": "clerk"}))
        return LlmAgent(name="front", model=front.model(), sub_agents=[super().agent()])


class InAgentTool(Driver):
    def agent(self):
        front = self.outer([], Call("c0", "clerk", {"request": "Go."}))
        return LlmAgent(name="front", model=front.model(), tools=[AgentTool(super().agent())])


class AgentInWorkflow(Driver):
    def agent(self):
        return Workflow(name="flow", edges=[("START", super().agent())])


class ToolInWorkflow(Driver):
    """There is no model: the one call's arguments are the input, and the next node is told."""

    retries = None

    def agent(self):
        [[call]] = self.batches

        def arguments():
            return call.args

        def read(node_input):
            self.told = {call.id: json.dumps(node_input)}

        tool = node(FunctionTool(*self.tools), retry_config=self.retries)
        return Workflow(name="flow", edges=[("START", arguments, tool, read)])

    def open_requests(self, events):
        return dict(zip([self.batches[0][0].id], _unanswered(events), strict=False))


class Live(Driver):
    """A scripted live connection, which asks for one batch, and ends at a reply that is `last`."""

    heard = ()
    last = staticmethod(lambda text: "pending" not in text)

    async def start(self):
        runner = await self.runner([])
        queue, self.heard = LiveRequestQueue(), []
        self.done = asyncio.Event()

        async def listen():
            async for _ in runner.run_live(**WHERE, live_request_queue=queue):
                pass

        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(listen())
            try:
                await self.done.wait()
            finally:
                listening.cancel()
        return Turn({self.batches[0][0].id: self.heard[-1]})


class Connection(BaseLlmConnection):
    def __init__(self, driver):
        self.driver = driver

    async def receive(self):
        yield _response(self.driver.batches[0])
        await asyncio.Event().wait()

    async def send_content(self, content):
        for part in content.parts:
            self.driver.heard.append(json.dumps(part.function_response.response))
            if self.driver.last(self.driver.heard[-1]):
                self.driver.done.set()

    async def _ignore(self, *args, **options):
        pass

    send_history = send_realtime = send_context_update = close = _ignore
