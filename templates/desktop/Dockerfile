# An XFCE desktop for E2B's desktop SDKs. They start the X server, the session and the live view themselves.
FROM base

# The SDKs ask for --sync, which waits 15 s if the pointer is in that place already. The move is done either way.
COPY --chmod=755 <<'END' /usr/local/bin/xdotool
#!/bin/sh
[ "$1 $2" != 'mousemove --sync' ] || { shift 2; set -- mousemove "$@"; }
exec /usr/bin/xdotool "$@"
END

RUN <<'END'
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends \
    xvfb x11-utils x11-xserver-utils xdotool scrot xdg-utils libgtk-3-bin x11vnc net-tools \
    dbus-x11 xfce4-session xfwm4 xfdesktop4 xfce4-panel xfce4-terminal thunar mousepad \
    fonts-dejavu-core librsvg2-common patchelf

# Installing these two would bring in parts of OpenStack, and NumPy, which the live view does not need.
cd /tmp
apt-get download novnc
dpkg-deb --extract novnc_*.deb novnc
mv novnc/usr/share/novnc /opt/noVNC
mv novnc/usr/share/doc/novnc/copyright /opt/noVNC/
pip install --no-cache-dir --no-deps --root-user-action=ignore websockify==0.13.0

apt-get clean
rm -r novnc novnc_*.deb /var/lib/apt/lists/*
END

# What gVisor needs; each file says why. The terminal's part is kept out of all other programs.
COPY close-range.c packet-mode.c scrollback.c /usr/local/src/
RUN <<'END'
set -eu
cd /usr/local/src
compile="gcc -shared -fPIC -O2 -Wall -Wextra -Werror"
$compile -o /usr/lib/libclose-range.so close-range.c
$compile -o /usr/lib/libterminal.so packet-mode.c scrollback.c -l:libglib-2.0.so.0
echo /usr/lib/libclose-range.so >/etc/ld.so.preload
patchelf --add-needed /usr/lib/libterminal.so /usr/bin/xfce4-terminal
END

# dconf keeps a deleted file mapped, and gVisor could then neither pause nor fork the desktop.
ENV GSETTINGS_BACKEND=keyfile

USER user
WORKDIR /home/user
