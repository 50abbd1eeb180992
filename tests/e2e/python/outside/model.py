"""A model that says what a test has scripted, in the streamed form of Anthropic's Messages API."""

import json


def _text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "<image>") for part in content)


def _events(blocks):
    usage = {"input_tokens": 1, "output_tokens": 1}
    yield "message_start", {"message": {"id": "m", "role": "assistant", "content": [], "usage": usage}}
    for index, (block, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    reason = "tool_use" if blocks[0][0]["type"] == "tool_use" else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _say(text):
    return [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})]


def _call(label, tool, arguments):
    block = {"type": "tool_use", "id": label, "name": tool, "input": {}}
    return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}


class Model:
    def __init__(self):
        # Each is a text to say, or {label: (tool, arguments)} to call at once.
        self.turns = []
        # What the agent made of each label's call.
        self.results = {}
        self.asked = []

    @property
    def tools(self):
        """Those that the agent last offered."""
        return {tool["name"] for tool in self.asked[-1].get("tools", [])}

    def _answer(self, request):
        # An agent may ask for a title on the side.
        if "title generator" in json.dumps(request.get("system")):
            return _say("A title")
        self.asked.append(request)
        for message in request["messages"]:
            for part in message["content"] if isinstance(message["content"], list) else []:
                if part["type"] == "tool_result":
                    self.results[part["tool_use_id"]] = _text_of(part["content"])
        turn = self.turns.pop(0) if self.turns else "Noted."
        return _say(turn) if isinstance(turn, str) else [_call(label, *call) for label, call in turn.items()]

    def serve(self, web):
        events = _events(self._answer(json.loads(web.body)))
        text = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n" for kind, rest in events
        )
        web.reply(text.encode(), headers=[("Content-Type", "text/event-stream")])
