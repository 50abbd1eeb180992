# The sandbox of E2B's code interpreter SDKs, for Python, JavaScript, TypeScript and Bash.
FROM base

COPY requirements.txt /opt/interpreter/
RUN <<'END'
set -eu
# Like the rest of /usr/local, these can be upgraded by any user.
umask 0
pip install --no-cache-dir --no-compile --no-deps --ignore-installed --only-binary :all: \
    --root-user-action=ignore --requirement /opt/interpreter/requirements.txt
# pip would compile on one processor, and the packages' own tests too.
python3 -m compileall -qq -j 0 -x '/(tests|debugpy|jedi)/' /usr/local/lib/python3*/dist-packages

umask 022
python3 -c 'import matplotlib.font_manager'
install --directory --owner user --group user /home/user/.cache /home/user/.cache/matplotlib
install --mode 644 --owner user --group user /root/.cache/matplotlib/*.json /home/user/.cache/matplotlib
END

COPY node /opt/interpreter/node/
RUN cd /opt/interpreter/node && npm install --ignore-scripts --no-audit --no-fund && rm -r /root/.npm

COPY start kernel.bash cell.bash /opt/interpreter/
COPY hutch_interpreter /opt/interpreter/hutch_interpreter/
RUN chmod 755 /opt/interpreter/start && python3 -m compileall -q /opt/interpreter/hutch_interpreter

USER user
WORKDIR /home/user
CMD ["/opt/interpreter/start"]
LABEL dev.hutch.ready="curl --fail --silent --output /dev/null http://127.0.0.1:49999/health"
