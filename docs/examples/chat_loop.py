"""
A data-analysis chat: any OpenAI-compatible model writes the code, and kernelhost runs it.

    python3 chat_loop.py sales.csv

Type a question, "/regenerate" for another answer to the last one, or "/edit N TEXT" to go back to
the Nth and ask this instead. It reads KERNELHOST_URL, KERNELHOST_TOKEN, OPENAI_BASE_URL,
OPENAI_API_KEY and MODEL, and needs only the standard library.
"""

from __future__ import annotations

import json
import os
import re
import sys
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

MAX_STEPS = 8
MAX_FAILURES = 3
TOOL = {
    "type": "function",
    "function": {
        "name": "python",
        "description": "Runs Python. Variables persist, but a cell that fails is undone. "
        "Save charts as PNG files.",
        "parameters": {
            "type": "object",
            "properties": {"code": {"type": "string"}},
            "required": ["code"],
        },
    },
}


def call(method: str, url: str, token: str, body: Any = None) -> bytes:
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with urlopen(Request(url, data, headers, method=method)) as reply:
        return reply.read()


class Chat:
    def __init__(self, table: Path) -> None:
        self.url = f"{os.environ['KERNELHOST_URL']}/v1/sessions/{uuid.uuid4()}"
        self.session("PUT", f"/files/{quote(table.name)}", table.read_bytes())
        self.messages: list[Any] = [
            {"role": "system", "content": f"Answer questions about {table.name} with the tool."}
        ]
        self.turns: list[tuple[int, str]] = []  # each question's place, and the snapshot before it

    def session(self, method: str, path: str, body: Any = None) -> bytes:
        return call(method, self.url + path, os.environ["KERNELHOST_TOKEN"], body)

    def think(self, may_run: bool) -> Any:
        body = {"model": os.environ["MODEL"], "messages": self.messages, "tools": [TOOL]}
        body["tool_choice"] = "auto" if may_run else "none"
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = call("POST", url, os.environ.get("OPENAI_API_KEY", "none"), body)
        return json.loads(reply)["choices"][0]["message"]

    def run(self, arguments: str) -> dict[str, Any]:
        try:
            cell = {"code": str(json.loads(arguments)["code"]), "on_error": "restore"}
        except (ValueError, KeyError, TypeError):
            return {"status": "error", "error": 'The arguments must be {"code": "..."}.'}
        result = json.loads(self.session("POST", "/execute", cell))
        for file in result["files"]:
            if file["path"].endswith(".png") and file["change"] != "deleted":
                # The model chose the name, so it does not get to choose the folder.
                chart = Path("charts", Path(file["path"]).name)
                chart.parent.mkdir(exist_ok=True)
                chart.write_bytes(self.session("GET", f"/files/{quote(file['path'])}"))
                print(f"[saved {chart}]")
        result["results"] = [bundle.get("text/plain") for bundle in result["results"]]
        return result

    def answer(self) -> str:
        failures = 0
        for step in range(MAX_STEPS + 1):
            may_run = step < MAX_STEPS and failures < MAX_FAILURES
            message = self.think(may_run)
            if not (may_run and message.get("tool_calls")):
                break
            self.messages.append(message)
            for request in message["tool_calls"]:
                result = self.run(request["function"]["arguments"])
                failures += result["status"] != "ok"
                self.messages.append(
                    {"role": "tool", "tool_call_id": request["id"], "content": json.dumps(result)}
                )
        text = message.get("content") or "I could not work that out."
        self.messages.append({"role": "assistant", "content": text})
        return text

    def ask(self, question: str) -> str:
        snapshot = json.loads(self.session("POST", "/snapshots", {}))
        self.turns.append((len(self.messages), snapshot["id"]))
        self.messages.append({"role": "user", "content": question})
        return self.answer()

    def ask_again(self, number: int, question: str | None = None) -> str:
        """Variables, files and messages all go back to where they were before that question."""
        if not 1 <= number <= len(self.turns):
            return "There is no such question to go back to."
        place, snapshot = self.turns[number - 1]
        restored = json.loads(self.session("POST", "/restore", {"snapshot": snapshot}))
        for variable in restored["not_restored"]:
            print(f"[{variable['name']} did not come back: {variable['reason']}]")
        del self.turns[number:], self.messages[place + 1 :]
        if question:
            self.messages[place] = {"role": "user", "content": question}
        return self.answer()

    def hear(self, line: str) -> str:
        if edit := re.fullmatch(r"/edit (\d+) (.+)", line):
            return self.ask_again(int(edit[1]), edit[2])
        return self.ask_again(len(self.turns)) if line == "/regenerate" else self.ask(line)


def main(table: str) -> None:
    chat = Chat(Path(table))
    try:
        for line in filter(None, map(str.strip, sys.stdin)):
            print(chat.hear(line), flush=True)
    finally:
        chat.session("DELETE", "")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
