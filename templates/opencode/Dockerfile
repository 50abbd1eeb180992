# The OpenCode coding agent. opencode-ai would fetch two builds and keep one; this is the one that any x86-64 runs.
FROM agent-base

RUN npm install --prefix /opt/opencode --cache /tmp/npm --ignore-scripts --no-audit --no-fund --no-package-lock \
    opencode-linux-x64-baseline@1.19.5 && rm -r /tmp/npm

# Left to itself, OpenCode may choose a provider that the sandbox cannot reach.
COPY <<'END' /opt/opencode/provider.json
{ "$schema": "https://opencode.ai/config.json", "enabled_providers": ["{env:HUTCH_PROVIDER}"] }
END
COPY <<'END' /opt/opencode/provider-url.json
{
  "$schema": "https://opencode.ai/config.json",
  "enabled_providers": ["{env:HUTCH_PROVIDER}"],
  "provider": { "{env:HUTCH_PROVIDER}": { "options": { "baseURL": "{env:HUTCH_PROVIDER_URL}" } } }
}
END

COPY --chmod=755 <<'END' /usr/local/bin/opencode
#!/bin/sh
if [ "${HUTCH_PROVIDER-}" ]; then
    export OPENCODE_CONFIG="${OPENCODE_CONFIG:-/opt/opencode/provider${HUTCH_PROVIDER_URL:+-url}.json}"
fi
# Other clients add the /v1 to Anthropic's address by themselves.
if [ "${HUTCH_PROVIDER-}" = anthropic ] && [ "${HUTCH_PROVIDER_URL-}" ]; then
    HUTCH_PROVIDER_URL=${HUTCH_PROVIDER_URL%/}
    HUTCH_PROVIDER_URL=${HUTCH_PROVIDER_URL%/v1}/v1
fi
exec /opt/opencode/node_modules/opencode-linux-x64-baseline/bin/opencode "$@"
END

USER user
# While it can write there, it installs its plugins' library in each new sandbox.
RUN mkdir -p /home/user/.config/opencode && chmod 555 /home/user/.config/opencode
ENV OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
