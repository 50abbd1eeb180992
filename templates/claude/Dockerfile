# Claude Code. This is the program that @anthropic-ai/claude-code picks for x86-64.
FROM agent-base

RUN npm install --prefix /opt/claude --cache /tmp/npm --ignore-scripts --no-audit --no-fund --no-package-lock \
    @anthropic-ai/claude-code-linux-x64@2.1.358 && rm -r /tmp/npm \
    && ln -s /opt/claude/node_modules/@anthropic-ai/claude-code-linux-x64/claude /usr/local/bin/claude

USER user
# Its first start would otherwise ask for a login, at hosts that the sandbox cannot reach.
RUN mkdir /home/user/.claude && echo '{"hasCompletedOnboarding": true}' >/home/user/.claude.json
ENV CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1
