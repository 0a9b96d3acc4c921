"""Agent frameworks against the server, over each API that they speak. `tools/dev frameworks` installs and runs them."""

import asyncio
import os
import unittest
from typing import Literal
from unittest import mock

import agents
import pydantic_ai
from agent_case import ARGUMENTS, FIXED, THOUGHT, AgentCase, call_of
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from support import scripted_model

# After a tool's result the prompt ends in <|next|>, from which the script goes on.
TEMPLATE = scripted_model.TEMPLATE + "{{- '<|next|>' if messages[-1].role == 'tool' }}"
CALL_THEN_ANSWER = f"{THOUGHT}{call_of()}<|im_end|><|next|>It is sunny."


class Trip(BaseModel):
    """No script says this, so only a schema that binds can produce it."""

    city: Literal["Oslo"]
    days: Literal[7]


def pydantic_models():
    messages = AnthropicModel("qwen", profile={"supports_json_schema_output": True})
    return {"chat": "openai-chat:qwen", "responses": "openai-responses:qwen", "messages": messages}


def langchain_models():
    return {
        "chat": ChatOpenAI(model="qwen"),
        "responses": ChatOpenAI(model="qwen", use_responses_api=True),
        "messages": ChatAnthropic(model="qwen"),
    }


class Frameworks(AgentCase):
    def setUp(self):
        super().setUp()
        self.calls = []
        agents.set_tracing_disabled(True)

    def says(self, script):
        super().says(script, template=TEMPLATE, added={"<|next|>": scripted_model.CONTROL})
        url = f"http://127.0.0.1:{self.server.port}"
        # No key, proxy or tracing of the caller's reaches the clients.
        settings = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "LANGSMITH_TRACING": "false"}
        settings |= {"OPENAI_API_KEY": "unused", "ANTHROPIC_API_KEY": "unused"}
        self.enterContext(mock.patch.dict(os.environ, settings, clear=True))

    def weather_tool(self):
        # Under a strict tool's grammar the model loses its place in the script, so only the script's values are valid.
        def weather(city: Literal["São Paulo and more"], days: Literal[2]) -> str:
            """Forecasts."""
            self.calls.append({"city": city, "days": days})
            return "Sun"

        return weather

    def assert_one_call(self, answer):
        self.assertEqual((self.calls, answer), ([ARGUMENTS], "It is sunny."))
        self.calls.clear()

    def test_pydantic_ai_tools(self):
        self.says(CALL_THEN_ANSWER)
        for api, model in pydantic_models().items():
            with self.subTest(api):
                agent = pydantic_ai.Agent(model, tools=[self.weather_tool()], instructions="Be brief.")
                self.assert_one_call(agent.run_sync("Hi").output)
                self.assert_one_call(agent.run_stream_sync("Hi").get_output())

    def test_pydantic_ai_output(self):
        self.says(f"{THOUGHT}No.")
        for api, model in pydantic_models().items():
            for output in Trip, pydantic_ai.NativeOutput(Trip):
                with self.subTest(api, output=output):
                    self.assertEqual(pydantic_ai.Agent(model, output_type=output).run_sync("Hi").output, Trip(**FIXED))

    def test_langchain_tools(self):
        self.says(CALL_THEN_ANSWER)
        for api, model in langchain_models().items():
            bound = model.bind_tools([self.weather_tool()])
            first, *rest = bound.stream("Hi")
            for reply in bound.invoke("Hi"), sum(rest, first):
                with self.subTest(api):
                    (call,) = reply.tool_calls
                    result = ToolMessage(self.weather_tool()(**call["args"]), tool_call_id=call["id"])
                    self.assert_one_call(bound.invoke([HumanMessage("Hi"), reply, result]).text)

    def test_langchain_output(self):
        self.says(f"{THOUGHT}No.")
        for api, model in langchain_models().items():
            for method in "json_schema", "function_calling":
                with self.subTest(api, method=method):
                    self.assertEqual(model.with_structured_output(Trip, method=method).invoke("Hi"), Trip(**FIXED))

    def test_openai_agents_tools(self):
        self.says(CALL_THEN_ANSWER)
        agent = agents.Agent("a", model="qwen", tools=[agents.function_tool(self.weather_tool())])

        async def run_both_ways():
            self.assert_one_call((await agents.Runner.run(agent, "Hi")).final_output)
            run = agents.Runner.run_streamed(agent, "Hi")
            events = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
            self.assert_one_call("".join(one.delta for one in events if one.type == "response.output_text.delta"))

        asyncio.run(run_both_ways())

    def test_openai_agents_output(self):
        self.says(f"{THOUGHT}No.")
        run = asyncio.run(
            agents.Runner.run(agents.Agent("a", model="qwen", instructions="Be brief.", output_type=Trip), "Hi")
        )
        self.assertEqual(run.final_output, Trip(**FIXED))


if __name__ == "__main__":
    unittest.main(warnings="ignore")  # the frameworks leave their connections open
