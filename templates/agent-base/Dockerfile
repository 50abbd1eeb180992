# base, with the search tools that coding agents would otherwise download by themselves.
FROM base

RUN <<'END'
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends fd-find ripgrep
apt-get clean
rm -r /var/lib/apt/lists/*
ln -s /usr/bin/fdfind /usr/local/bin/fd
END
