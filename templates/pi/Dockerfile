# The Pi coding agent. It needs a newer Node than Debian's, which stays off PATH so that projects do not get it.
FROM agent-base

COPY node.txt /opt/pi/
RUN <<'END'
set -eu
cd "$(mktemp -d)"
curl --fail --silent --show-error --location --output micromamba.tar.bz2 \
    https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.9.0-0.tar.bz2
echo '8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd  micromamba.tar.bz2' | sha256sum --check
python3 -m tarfile --extract micromamba.tar.bz2
HOME=$PWD bin/micromamba create --quiet --yes --root-prefix "$PWD/root" --prefix /opt/pi/node --file /opt/pi/node.txt

PATH=/opt/pi/node/bin:$PATH npm install --prefix /opt/pi --cache "$PWD/cache" --ignore-scripts --no-audit --no-fund \
    --no-package-lock @earendil-works/pi-coding-agent@1.10.0
rm -r "$PWD" /opt/pi/node/include /opt/pi/node/lib/node_modules
END

COPY --chmod=755 <<'END' /usr/local/bin/pi
#!/bin/sh
exec /opt/pi/node/bin/node /opt/pi/node_modules/.bin/pi "$@"
END

USER user
RUN mkdir -p /home/user/.pi/agent/extensions
# Pi reads no provider's address from the environment.
COPY --chown=user:user <<'END' /home/user/.pi/agent/extensions/provider-url.js
export default function (pi) {
  const { HUTCH_PROVIDER: name, HUTCH_PROVIDER_URL: baseUrl } = process.env;
  if (name && baseUrl) pi.registerProvider(name, { baseUrl });
}
END

ENV PI_OFFLINE=1
