#include "warden/base_digest.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <fts.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/stat.h>

#define PREFIX "sha256:"
#define NOTE BASE_TEMPLATE ".digest"

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int add_entry(EVP_MD_CTX *hash, const FTSENT *entry, const char *name)
{
    const struct stat *st = entry->fts_statp;
    _auto_buffer_ struct buffer head = {0};
    char bytes[64 * KIB];
    ssize_t n = 0;

    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
        return -entry->fts_errno;
    buffer_printf_string(&head, "%o %u %u %lld %s", st->st_mode, st->st_uid, st->st_gid,
                         S_ISDIR(st->st_mode) ? 0 : (long long)st->st_size, name);
    EVP_DigestUpdate(hash, head.data, head.size);
    if (S_ISLNK(st->st_mode) && (n = readlink(entry->fts_path, bytes, sizeof bytes)) > 0)
        EVP_DigestUpdate(hash, bytes, (size_t)n);
    if (!S_ISREG(st->st_mode))
        return n < 0 ? -errno : 0;

    _auto_close_ int fd = open(entry->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    while (fd >= 0 && (n = read(fd, bytes, sizeof bytes)) > 0)
        EVP_DigestUpdate(hash, bytes, (size_t)n);
    return fd < 0 || n < 0 ? -errno : 0;
}

static int hash_tree(char *root, char ret[BASE_DIGEST_SIZE], struct error *err)
{
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, by_name);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    uint8_t digest[SHA256_DIGEST_LENGTH];
    int r = walk && hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) ? 0 : -ENOMEM;

    for (const FTSENT *entry; r == 0 && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP)
            r = add_entry(hash, entry, entry->fts_path + strlen(root));
    if (r == 0) {
        EVP_DigestFinal_ex(hash, digest, NULL);
        text_copy(ret, BASE_DIGEST_SIZE, PREFIX);
        hex_format(cursor_of(digest, sizeof digest), ret + strlen(PREFIX));
    }
    EVP_MD_CTX_free(hash);
    if (walk)
        fts_close(walk);
    return r < 0 ? error_system(err, r, "work out the digest of %s", root) : 0;
}

int base_digest(const struct site *site, char ret[BASE_DIGEST_SIZE], struct error *err)
{
    _auto_close_ int folder = openat(site->state.fd, "templates", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _auto_free_ char *root = xasprintf("%s/templates/" BASE_TEMPLATE, site->state.path);
    _auto_buffer_ struct buffer kept = {0};

    if (file_read(folder, NOTE, BASE_DIGEST_SIZE, &kept) == 0 &&
        text_copy(ret, BASE_DIGEST_SIZE, buffer_text(&kept)))
        return 0;
    if (hash_tree(root, ret, err) < 0)
        return err->code;
    /* If the disk is full, the next start works it out again. */
    file_replace(folder, NOTE, cursor_of_string(ret), 0644);
    return 0;
}
