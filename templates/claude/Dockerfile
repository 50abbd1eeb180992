# Claude Code. This is the program that @anthropic-ai/claude-code picks for x86-64.
FROM agent-base

RUN npm install --prefix /opt/claude --cache /tmp/npm --ignore-scripts --no-audit --no-fund --no-package-lock \
    @anthropic-ai/claude-code-linux-x64@2.1.358 && rm -r /tmp/npm

# In each new sandbox it would ask for a login at hosts that it cannot reach, and advise against the key.
COPY --chmod=755 <<'END' /usr/local/bin/claude
#!/bin/sh
if [ ! -e ~/.claude.json ]; then
    printf '{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["%s"]}}\n' \
        "$(printf %s "${ANTHROPIC_API_KEY-}" | tail -c 20)" >~/.claude.json
fi
exec /opt/claude/node_modules/@anthropic-ai/claude-code-linux-x64/claude "$@"
END

USER user
ENV CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1
