"""A local stand-in for an OpenAI-compatible server, for tests and benchmarks.

As a script it serves until its input closes, and takes the seconds that each reply waits.
"""

import asyncio
import contextlib
import json
import sys
import threading
import zlib


def completion(text, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def embeddings(texts):
    """Bags of words, so that texts which share words lie close."""
    rows = [[0.0] * 64 for _ in texts]
    for row, text in zip(rows, texts, strict=True):
        for word in text.lower().split():
            row[zlib.crc32(word.encode()) % 64] += 1
    data = [{"index": i, "embedding": row} for i, row in enumerate(rows)]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(texts)}}


def example_of(schema, pick=0):
    """A value that fits a schema. `pick` chooses among alternatives."""
    if "enum" in schema:
        return schema["enum"][pick % len(schema["enum"])]
    if schema["type"] == "object":
        return {name: example_of(part, pick) for name, part in schema["properties"].items()}
    return {"string": f"words {pick}", "boolean": pick % 2 == 0}.get(schema["type"], pick % 2)


def echo(body):
    if "input" in body:
        return embeddings(body["input"])
    prompt = body["messages"][-1]["content"]
    if wanted := body.get("response_format"):
        return json.dumps(example_of(wanted["json_schema"]["schema"], zlib.crc32(prompt.encode())))
    return f"re: {prompt}"


class StandIn:
    """`answer(body)` gives text, a JSON body, raw bytes, (status, body, headers), or None to hang
    up. `delay(body)` gives the seconds to wait before that."""

    completion, echo = staticmethod(completion), staticmethod(echo)

    def __init__(self):
        self.answer, self.delay = echo, lambda body: 0
        self.bodies, self.headers = [], []
        self.under_way = self.most_at_once = 0
        self.hold_for = 0  # answer nothing until this many requests have come

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body in self.bodies if "messages" in body]

    def table(self, **more):
        return {"base_url": self.url, "model": "tiny", **more}

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=2048)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        ready.set()
        await self._done.wait()
        server.close()

    async def _talk(self, reader, writer):
        ended = ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError
        with contextlib.closing(writer), contextlib.suppress(*ended):
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v for k, _, v in (x.partition(": ") for x in lines[1:])}
                body = json.loads(await reader.readexactly(int(headers["content-length"])))
                self.bodies.append(body)
                self.headers.append(headers)
                self.under_way += 1
                self.most_at_once = max(self.most_at_once, self.under_way)
                while len(self.bodies) < self.hold_for:
                    await asyncio.sleep(0.005)
                await asyncio.sleep(self.delay(body))
                self.under_way -= 1
                if (answer := self.answer(body)) is None:
                    return
                writer.write(_response(answer))
                await writer.drain()


def _response(answer):
    status, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
    body = completion(body) if isinstance(body, str) else body
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content-type": "application/json", "content-length": len(data), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + data


if __name__ == "__main__":
    with StandIn() as standin:
        standin.delay = lambda body: float(sys.argv[1])
        print(standin.url, flush=True)
        sys.stdin.read()
