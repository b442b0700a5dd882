#!/usr/bin/env python3
"""Scripted model server for loopback tests of coding-agent CLIs (stdlib only).

    model_server.py SCRIPT.json REQUESTS.jsonl

Prints its port, records each request, and ends when its stdin closes.

Speaks Anthropic Messages, OpenAI Responses, OpenAI chat completions and Gemini.
SCRIPT is a list of steps. Each agent request takes the next one; the last repeats.

    {"text": "..."}                      final answer
    {"json": {...}}                      structured final answer
    {"shell": "cmd"}                     call the CLI's shell tool
    {"write": [path, content]}           call the CLI's file-creating tool
    {"read": path}                       call the CLI's file-reading tool
    {"read_match": regex}                the same, on the first path in the request that matches
    {"tool": name, "input": ...}         call any tool by name
    {"status": 429, "headers": {...}, "body": {...}}     HTTP error (body optional)
  modifiers: "usage": [in, out], "say": text before a call

Requests that offer no tools (titles, routing) get a stock reply and take no step.
"""

import argparse
import itertools
import json
import re
import shlex
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ToolCall = tuple[str, Any]
# The events of a streamed answer, and the same answer in one piece.
Answer = tuple[list[Any], Json]

SERIAL = itertools.count(1)


def offered(node: list[Json] | None) -> list[str]:
    """Names of every tool declared in a request, whatever the dialect."""
    names = []
    for t in node or []:
        if "functionDeclarations" in t or "tools" in t:
            names += offered(t.get("functionDeclarations") or t.get("tools"))
        else:
            names.append(t.get("name") or t.get("function", {}).get("name") or t.get("type"))
    return names


def tools_of(req: Json) -> list[str]:
    names = offered(req.get("tools"))
    items = req.get("input")
    for item in items if isinstance(items, list) else []:  # Codex may declare tools inside the input
        names += offered(item.get("tools"))
    return names


def call_for(step: Json, api: str, tools: list[str], schemas: str = "") -> ToolCall | None:
    """(tool name, arguments) for a step, or None when the step is a plain answer."""
    path_key = "filePath" if '"filePath"' in schemas else "path"  # opencode 1, and 2
    if "tool" in step:
        return step["tool"], step["input"]
    if "json" in step and "StructuredOutput" in tools:
        return "StructuredOutput", step["json"]
    if "read" in step:
        if api == "responses":
            return call_for({"shell": shlex.join(["cat", step["read"]])}, api, tools)
        if api == "chat":
            return "read", {path_key: step["read"]}
        if api == "messages":  # Without a limit, it refuses a large file.
            return "Read", {"file_path": step["read"], "limit": 200}
        return "read_file", {"file_path": step["read"]}
    if "shell" in step:
        if api == "responses":
            args = {"cmd": step["shell"]}
            if "exec_command" not in tools and "exec" in tools:  # code-mode models
                return "exec", f"text(await tools.exec_command({json.dumps(args)}))"
            return "exec_command", args
        name = {"messages": "Bash", "gemini": "run_shell_command", "chat": "bash"}[api]
        return name, {"command": step["shell"], "description": "scripted"}
    if "write" in step:
        path, content = step["write"]
        if api == "responses":
            added = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
            if "apply_patch" in tools:
                return "apply_patch", patch
            if "exec" in tools:
                return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"
            return "exec_command", {"cmd": f"apply_patch <<'PATCH'\n{patch}PATCH"}
        if api == "chat":
            return "write", {path_key: path, "content": content}
        return {"messages": "Write", "gemini": "write_file"}[api], {"file_path": path, "content": content}
    return None


def messages(req: Json, n: int, text: str, call: ToolCall | None, used: list[int]) -> Answer:
    usage = {
        "input_tokens": used[0],
        "output_tokens": 1,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }
    head = {
        "id": f"msg_{n}",
        "type": "message",
        "role": "assistant",
        "model": req.get("model"),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": usage,
    }
    events, whole = [{"type": "message_start", "message": head}], []

    def block(opening: Json, delta: Json, complete: Json) -> None:
        i = len(whole)
        whole.append(complete)
        events.extend(
            [
                {"type": "content_block_start", "index": i, "content_block": opening},
                {"type": "content_block_delta", "index": i, "delta": delta},
                {"type": "content_block_stop", "index": i},
            ]
        )

    if text:
        block({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, {"type": "text", "text": text})
    if call:
        use = {"type": "tool_use", "id": f"toolu_{n}", "name": call[0], "input": {}}
        block(use, {"type": "input_json_delta", "partial_json": json.dumps(call[1])}, {**use, "input": call[1]})
    stop = "tool_use" if call else "end_turn"
    events += [
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop, "stop_sequence": None},
            "usage": {"output_tokens": used[1]},
        },
        {"type": "message_stop"},
    ]
    return events, {**head, "content": whole, "stop_reason": stop, "usage": {**usage, "output_tokens": used[1]}}


def responses(req: Json, n: int, text: str, call: ToolCall | None, used: list[int]) -> Answer:
    items = []
    if text:
        items.append(
            {
                "type": "message",
                "id": f"msg_{n}",
                "role": "assistant",
                "content": [{"type": "output_text", "text": text}],
            }
        )
    if call and isinstance(call[1], str):
        items.append({"type": "custom_tool_call", "call_id": f"call_{n}", "name": call[0], "input": call[1]})
    elif call:
        namespace, _, name = call[0].rpartition(".")
        item = {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(call[1])}
        items.append({**item, "namespace": namespace} if namespace else item)
    done = {
        "id": f"resp_{n}",
        "output": items,
        "usage": {
            "input_tokens": used[0],
            "output_tokens": used[1],
            "total_tokens": sum(used),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    return (
        [{"type": "response.created", "response": {"id": done["id"]}}]
        + [{"type": "response.output_item.done", "output_index": i, "item": it} for i, it in enumerate(items)]
        + [{"type": "response.completed", "response": done}]
    ), done


def chat(req: Json, n: int, text: str, call: ToolCall | None, used: list[int]) -> Answer:
    msg = {"role": "assistant", "content": text or None}
    if call:
        msg["tool_calls"] = [
            {
                "index": 0,
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": call[0], "arguments": json.dumps(call[1])},
            }
        ]
    base = {
        "id": f"chatcmpl-{n}",
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": req.get("model"),
    }
    end = "tool_calls" if call else "stop"
    usage = {"prompt_tokens": used[0], "completion_tokens": used[1], "total_tokens": sum(used)}
    return (
        [
            {**base, "choices": [{"index": 0, "delta": msg, "finish_reason": None}]},
            {**base, "choices": [{"index": 0, "delta": {}, "finish_reason": end}], "usage": usage},
            "[DONE]",
        ],
        {
            **base,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": msg, "finish_reason": end}],
            "usage": usage,
        },
    )


def gemini(req: Json, n: int, text: str, call: ToolCall | None, used: list[int]) -> Answer:
    parts = ([{"text": text}] if text else []) + (
        [{"functionCall": {"name": call[0], "args": call[1]}}] if call else []
    )
    done = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": used[0], "candidatesTokenCount": used[1], "totalTokenCount": sum(used)},
    }
    return [{"candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": ""}]}}]}, done], done


def error_body(api: str, status: int) -> Json:
    note = f"scripted {status}"
    if api == "gemini":
        kind = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}.get(status, "UNAVAILABLE")
        return {"error": {"code": status, "message": note, "status": kind}}
    kind = {
        400: "invalid_request_error",
        401: "authentication_error",
        429: "rate_limit_error",
        529: "overloaded_error",
    }.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": note}}


DIALECTS = {
    "/messages": messages,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
    ":generateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    server: "Server"

    def log_message(self, *_: object) -> None:
        pass

    def record(self, **entry: object) -> None:
        with self.server.lock, self.server.log.open("a") as log:
            log.write(json.dumps({"path": self.path, **entry}) + "\n")

    def send(self, status: int, kind: str, data: bytes, headers: Json | None = None) -> None:
        self.send_response(status)
        for k, v in {"content-type": kind, "content-length": len(data), **(headers or {})}.items():
            self.send_header(k, str(v))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_json(self, status: int, value: Json, headers: Json | None = None) -> None:
        self.send(status, "application/json", json.dumps(value).encode(), headers)

    def do_GET(self) -> None:
        self.record()
        self.send_json(404, {})

    do_HEAD = do_GET

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        route = self.path.split("?")[0]
        if route.endswith(("count_tokens", ":countTokens")):
            self.record()
            return self.send_json(200, {"input_tokens": len(raw) // 4, "totalTokens": len(raw) // 4})
        render = next((f for end, f in DIALECTS.items() if route.endswith(end)), None)
        if not render:
            return self.do_GET()
        try:
            req = json.loads(raw)
        except ValueError:
            return self.send_json(400, error_body(render.__name__, 400))
        api, tools, srv = render.__name__, tools_of(req), self.server
        index, step = None, {"text": "side reply"}
        if tools:
            with srv.lock:
                index, srv.taken = srv.taken, srv.taken + 1
            step = srv.script[min(index, len(srv.script) - 1)]
        self.record(step=index, size=len(raw), tools=tools, body=req)
        if "read_match" in step:
            found = re.search(step["read_match"], raw.decode())
            step = {"read": found[0]} if found else {"text": "no path matches"}
        if "status" in step:
            return self.send_json(
                step["status"], step.get("body") or error_body(api, step["status"]), step.get("headers")
            )
        call = call_for(step, api, tools, json.dumps(req.get("tools")))
        text = step.get("say", "") if call else json.dumps(step["json"]) if "json" in step else step.get("text", "")
        events, whole = render(req, next(SERIAL), text, call, step.get("usage", [1000, 50]))
        if not (req.get("stream") or "streamGenerate" in route):
            return self.send_json(200, whole, step.get("headers"))
        out = ""
        for e in events:
            name = f"event: {e['type']}\n" if isinstance(e, dict) and "type" in e else ""
            out += f"{name}data: {e if isinstance(e, str) else json.dumps(e)}\n\n"
        return self.send(200, "text/event-stream", out.encode(), step.get("headers"))


class Server(ThreadingHTTPServer):
    def __init__(self, script: list[Json], log: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.log = log
        self.taken = 0
        self.lock = threading.Lock()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("script", type=Path)
    parser.add_argument("log", type=Path)
    args = parser.parse_args()
    server = Server(json.loads(args.script.read_text()), args.log)
    print(server.server_port, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    main()
