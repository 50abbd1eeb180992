# The code interpreter, with R and Java too. Its server finds any Jupyter kernel that is installed.
FROM code-interpreter-v1

USER root
RUN <<'END'
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends r-cran-irkernel default-jdk-headless fonts-dejavu-core
apt-get clean
rm -r /var/lib/apt/lists/*
pip install --no-cache-dir --no-deps --root-user-action=ignore jjava==1.0a8
END

USER user
CMD ["/opt/interpreter/start"]
LABEL dev.hutch.ready="curl --fail --silent --output /dev/null http://127.0.0.1:49999/health"
