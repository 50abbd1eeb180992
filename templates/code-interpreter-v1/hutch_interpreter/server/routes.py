"""The routes of E2B's interpreter protocol, and the checks of what they are sent."""

import json
import os
from typing import Any

from . import languages
from .context import Context
from .http import Connection, Refusal, Request
from .kernel import KernelEnded
from .transcript import Transcript

DEFAULT_CWD = "/home/user"


def _parse(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError) as failure:
        raise Refusal(400, f"cannot read the request's body as JSON: {failure}") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "the request's body must be a JSON object")
    return fields


def _text(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"{name} must be a string")
    return value


def _variables(fields: dict[str, Any], name: str) -> dict[str, str]:
    variables = fields.get(name)
    if variables is None:
        return {}
    if not isinstance(variables, dict):
        raise Refusal(400, f"{name} must be an object of strings")
    for key, value in variables.items():
        if not isinstance(value, str) or not key or "=" in key or "\0" in key + value:
            raise Refusal(
                400, f"cannot set {key!r} of {name}: it needs a name with no =, and text with no NUL"
            )
    return variables


def _describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language.name, "cwd": context.cwd}


class Interpreter:
    def __init__(self) -> None:
        self._contexts: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        # The sandbox's variables. They come with each request, since this server is older than its sandbox.
        self._sandbox_env: dict[str, str] = {}
        # E2B lists these two from the start.
        self.default_context("python")
        self.default_context("javascript")

    def default_context(self, language: str | None) -> Context:
        name = languages.canonical_name(language)
        context = self._defaults.get(name)
        if context is None or context.id not in self._contexts:
            context = Context(languages.find(name), DEFAULT_CWD, self._sandbox_env)
            self._defaults[name] = self._contexts[context.id] = context
        return context

    async def answer(self, request: Request, connection: Connection) -> None:
        fields = _parse(request.body)
        if "sandbox_env_vars" in fields:
            variables = _variables(fields, "sandbox_env_vars")
            self._sandbox_env.clear()
            self._sandbox_env.update(variables)

        match request.method, *request.path.split("/")[1:]:
            case "POST", "execute":
                await self._execute(fields, connection)
            case "GET", "health":
                connection.reply("OK")
            case "GET", "contexts":
                connection.reply([_describe(context) for context in self._contexts.values()])
            case "POST", "contexts":
                connection.reply(_describe(await self._create(fields)))
            case "POST", "contexts", context_id, "restart":
                await self._restart(self._find(context_id))
                connection.reply(None)
            case "DELETE", "contexts", context_id:
                self._contexts.pop(self._find(context_id).id).remove()
                connection.reply(None)
            case _:
                raise Refusal(404, f"the interpreter has no route {request.method} {request.path}")

    def _find(self, context_id: str) -> Context:
        if context_id == "default":
            return self.default_context("python")
        if context_id not in self._contexts:
            raise Refusal(404, f"context {context_id} was not found")
        return self._contexts[context_id]

    async def _restart(self, context: Context) -> None:
        try:
            await context.restart()
        except KernelEnded as ended:
            raise Refusal(500, str(ended)) from None

    async def _create(self, fields: dict[str, Any]) -> Context:
        language = languages.find(languages.canonical_name(_text(fields, "language")))
        cwd = os.path.join(DEFAULT_CWD, _text(fields, "cwd") or DEFAULT_CWD)
        if not os.path.isdir(cwd):
            raise Refusal(404, f"cannot create a context in {cwd}: there is no such folder; make it first")
        context = Context(language, cwd, self._sandbox_env)
        await self._restart(context)
        self._contexts[context.id] = context
        return context

    async def _execute(self, fields: dict[str, Any], connection: Connection) -> None:
        code, context_id, language = (_text(fields, name) for name in ("code", "context_id", "language"))
        if code is None:
            raise Refusal(400, "code is missing")
        if context_id and language:
            raise Refusal(400, "give context_id or language, not both")
        env = _variables(fields, "env_vars")
        context = self._find(context_id) if context_id else self.default_context(language)
        context.language.check(code, env)

        transcript = Transcript(connection)
        try:
            await context.run(code, env, transcript)
        finally:
            transcript.finish()
