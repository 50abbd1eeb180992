# OpenAI's Codex CLI.
FROM agent-base

RUN npm install --prefix /opt/codex --cache /tmp/npm --ignore-scripts --no-audit --no-fund --no-package-lock \
    @openai/codex@0.177.3 && rm -r /tmp/npm

# Its own provider wants a login, and its own sandbox needs namespaces that a container does not grant.
COPY <<'END' /etc/codex/config.toml
model_provider = "hutch"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[model_providers.hutch]
name = "OpenAI"
base_url = "https://api.openai.com/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false
END

COPY --chmod=755 <<'END' /usr/local/bin/codex
#!/bin/sh
[ -z "${HUTCH_PROVIDER_URL-}" ] || set -- --config "model_providers.hutch.base_url=$HUTCH_PROVIDER_URL" "$@"
exec /opt/codex/node_modules/.bin/codex "$@"
END

USER user
