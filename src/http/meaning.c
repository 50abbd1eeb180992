#include "http/meaning.h"

#include "base/cleanup.h"

#include <errno.h>

static const struct http_meaning meanings[] = {
    {EINVAL, 400, 400, "invalid_argument"},
    {EBADMSG, 400, 400, "invalid_argument"},
    {ECONNRESET, 400, 400, "invalid_argument"},
    {E2BIG, 400, 400, "invalid_argument"},
    {EISDIR, 400, 400, "invalid_argument"},
    {ENOTDIR, 400, 400, "invalid_argument"},
    {ENAMETOOLONG, 400, 400, "invalid_argument"},
    {ELOOP, 400, 400, "invalid_argument"},
    {ERANGE, 400, 400, "invalid_argument"},
    {EXDEV, 400, 400, "invalid_argument"},
    {EPIPE, 400, 400, "failed_precondition"},
    {ENOTEMPTY, 400, 400, "failed_precondition"},
    {EBUSY, 400, 400, "failed_precondition"},
    {ETXTBSY, 400, 400, "failed_precondition"},
    {EACCES, 403, 403, "permission_denied"},
    {EPERM, 403, 403, "permission_denied"},
    {EROFS, 403, 403, "permission_denied"},
    {ENOENT, 404, 404, "not_found"},
    {ESRCH, 404, 404, "not_found"},
    {EBADRQC, 405, 405, "unimplemented"},
    {EEXIST, 409, 409, "already_exists"},
    {EALREADY, 409, 409, "already_exists"},
    {ESTALE, 409, 400, "failed_precondition"},
    {ENOTRECOVERABLE, 409, 400, "failed_precondition"},
    {EMSGSIZE, 413, 400, "invalid_argument"},
    {EMEDIUMTYPE, 415, 415, "invalid_argument"},
    {EUSERS, 429, 429, "resource_exhausted"},
    {EAGAIN, 429, 429, "resource_exhausted"},
    {EMFILE, 429, 429, "resource_exhausted"},
    {ENOMEM, 429, 429, "resource_exhausted"},
    {ENOBUFS, 429, 429, "resource_exhausted"},
    {ECANCELED, 499, 499, "canceled"},
    {ENOSYS, 501, 501, "unimplemented"},
    {EINPROGRESS, 503, 503, "unavailable"},
    {ETIMEDOUT, 504, 504, "deadline_exceeded"},
    {ENOSPC, 507, 429, "resource_exhausted"},
    {EDQUOT, 507, 429, "resource_exhausted"},
};

const struct http_meaning *http_meaning_of(int code)
{
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
        if (meanings[i].number == -code)
            return &meanings[i];
    return NULL;
}
