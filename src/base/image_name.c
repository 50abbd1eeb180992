#include "base/image_name.h"

#include "base/memory.h"
#include "base/text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

bool digest_is_valid(const char *text)
{
    const char *hex = text_after(text, DIGEST_PREFIX);

    return hex && strlen(text) == DIGEST_SIZE - 1 && !hex[strspn(hex, DIGITS "abcdef")];
}

static bool is_tag(const char *text)
{
    return *text && !strchr(".-", *text) && !text[strspn(text, LOWER_CASE UPPER_CASE DIGITS "_.-")];
}

/* Words, joined by a slash, a dot, one or two underscores, or any number of hyphens. */
static bool is_repository(const char *text)
{
    for (;;) {
        size_t length = strspn(text, LOWER_CASE DIGITS);

        if (length == 0)
            return false;
        text += length;
        if (!*text)
            return true;
        text += strchr("/.", *text) ? 1 : *text == '_' ? MIN_OF(strspn(text, "_"), 2) : strspn(text, "-");
    }
}

/* Ends the text at `at`, and returns what followed. */
static char *cut(char *at)
{
    if (!at)
        return NULL;
    *at = 0;
    return at + 1;
}

/* Returns what is wrong, or NULL. */
static const char *parse(char *text, struct image_name *name)
{
    if (strstr(text, "://"))
        return "write REGISTRY/REPOSITORY:TAG, not a URL";

    const char *digest = cut(strchr(text, '@'));
    const char *tag = cut(strchr(strrchr(text, '/') ?: text, ':'));
    bool has_registry =
        strchr(text, '/') && (strpbrk(text, ".:/" UPPER_CASE)[0] != '/' || text_after(text, "localhost/"));
    const char *path = has_registry ? cut(strchr(text, '/')) : text;
    struct address address;

    if (!address_parse(has_registry ? text : DOCKER_HUB, &address))
        return "its registry must be HOST or HOST:PORT";
    if (text_equal(address_format(&address, name->registry), "index." DOCKER_HUB))
        text_copy(name->registry, sizeof name->registry, DOCKER_HUB);

    bool is_official = text_equal(name->registry, DOCKER_HUB) && !strchr(path, '/');
    _auto_free_ char *repository = xasprintf("%s%s", is_official ? "library/" : "", path);
    if (strpbrk(repository, UPPER_CASE))
        return "its repository must be in lower case";
    if (!is_repository(repository) || !text_copy(name->repository, sizeof name->repository, repository))
        return "its repository must be at most 255 letters and digits, joined by / . _ or -";
    if (digest && !(digest_is_valid(digest) && text_copy(name->digest, sizeof name->digest, digest)))
        return "its digest must be sha256: and 64 hexadecimal digits";
    if (!tag && !digest)
        tag = "latest";
    if (tag && !(is_tag(tag) && text_copy(name->tag, sizeof name->tag, tag)))
        return "its tag must be 1 to 128 letters, digits and _ . -, and not start with . or -";
    return NULL;
}

int image_name_parse(const char *text, struct image_name *ret, struct error *err)
{
    _auto_free_ char *copy = xstrdup(text_after(text, "docker://") ?: text);
    struct image_name name = {0};
    const char *problem = parse(copy, &name);

    if (problem)
        return error_set(err, -EINVAL, "\"%.300s\" is not the name of an image: %s", text, problem);
    *ret = name;
    return 0;
}

char *image_name_format(const struct image_name *name)
{
    char *full = xasprintf("%s/%s%s%s%s%s", name->registry, name->repository, *name->tag ? ":" : "",
                           name->tag, *name->digest ? "@" : "", name->digest);
    size_t first_letter = strcspn(name->registry, LOWER_CASE);

    /* Only a capital tells a host without a dot or a port from a user of Docker Hub. */
    if (!strpbrk(name->registry, ".:") && !text_equal(name->registry, "localhost") &&
        name->registry[first_letter])
        full[first_letter] += 'A' - 'a';
    return full;
}
