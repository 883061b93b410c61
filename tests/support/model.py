"""A local server that speaks Ollama's chat API, and says what a test tells it to: text, tool calls or a status."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def obliging(request):
    """Takes the first option of any choice, and repeats any facts."""
    if schema := request.get("format"):
        return json.dumps({name: field["enum"][0] for name, field in schema["properties"].items()})
    return request["messages"][-1]["content"].split("\n")[0]


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.reply = obliging
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self._send({"models": [{"model": "scripted:latest"}]})

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.requests.append(request)
                text = model.reply(request)
                if isinstance(text, int):
                    return self._send({"error": "too many requests"}, status=text)
                message = {"role": "assistant", "content": text or "and on and on"}
                if isinstance(text, list):
                    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in text]
                    message |= {"content": "", "tool_calls": calls}
                return self._send(
                    {"model": "scripted", "message": message, "done": True, "done_reason": "stop" if text else "length"}
                )

            def _send(self, body, status=200):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode() + b"\n")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a killed worker hangs up
        self.env = {"SWARM_MODEL": "scripted", "OLLAMA_HOST": f"http://127.0.0.1:{self._server.server_port}"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
