"""OpenAI's agents over MCP, with a scripted model. Prints what the last tool call returned."""

import asyncio
import json
import os

from agents import Agent, Model, ModelResponse, Runner, Usage, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage


class Scripted(Model):
    def __init__(self, *cells):
        self.cells = list(cells)

    async def get_response(self, *_, **__):
        if self.cells:
            arguments = json.dumps({"code": self.cells.pop(0)})
            item = ResponseFunctionToolCall(
                type="function_call",
                name="execute",
                call_id=f"c{len(self.cells)}",
                arguments=arguments,
            )
        else:
            item = ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[]
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


async def main():
    set_tracing_disabled(True)
    place = {
        "url": os.environ["SERVER_URL"] + "/mcp?session=python-agent",
        "headers": {"Authorization": f"Bearer {os.environ['SERVER_TOKEN']}"},
    }
    async with MCPServerStreamableHttp(place, client_session_timeout_seconds=60) as server:
        agent = Agent(name="analyst", model=Scripted("x = 41", "x + 1"), mcp_servers=[server])
        result = await Runner.run(agent, "go")
    print([item.output for item in result.new_items if item.type == "tool_call_output_item"][-1])


asyncio.run(main())
