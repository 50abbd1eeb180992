#include "fleet/ids.h"

#include <openssl/sha.h>
#include <string.h>

void node_mark(const char *node, char ret[NODE_MARK_LENGTH + 1])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *)node, strlen(node), digest);
    for (size_t i = 0; i < NODE_MARK_LENGTH; i++)
        ret[i] = "abcdefghijklmnopqrstuvwxyz234567"[digest[i] % (i == 0 ? 26 : 32)];
    ret[NODE_MARK_LENGTH] = '\0';
}

void id_add_mark(char *id, const char *node)
{
    char mark[NODE_MARK_LENGTH + 1];

    if (!*node)
        return;
    node_mark(node, mark);
    memcpy(id, mark, NODE_MARK_LENGTH);
}
