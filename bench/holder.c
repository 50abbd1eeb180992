#include "holder.h"

#include <stdio.h>

#define PORT "7000"

static const char program[] =
    "import os, socket, sys, zlib\n"
    "held = os.urandom(int(sys.argv[1]) * 10**6)\n"
    "checksum = zlib.crc32(held)\n"
    "server = socket.create_server(('127.0.0.1', " PORT "))\n"
    "if os.fork():\n"
    "    os._exit(0)\n"
    "os.setsid()\n"
    "os.closerange(0, 3)\n"
    "while True:\n"
    "    with server.accept()[0] as caller:\n"
    "        caller.send(b'intact' if zlib.crc32(held) == checksum else b'changed')\n";

const char holder_check[] = "[[ $(cat </dev/tcp/127.0.0.1/" PORT ") == intact ]]";

void holder_init(struct holder *holder, size_t megabytes)
{
    *holder = (struct holder){.argv = {"/usr/bin/python3", "-I", "-c", program, holder->megabytes}};
    snprintf(holder->megabytes, sizeof holder->megabytes, "%zu", megabytes);
}
