"""An MCP server with one tool, over stdin and stdout."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": message.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "docs", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "lookup", "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": "Words from the server"}]},
    }
    if "id" in message:
        result = results.get(message.get("method"), {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
