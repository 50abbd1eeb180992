/* Lines and values as people type and save them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `what` names the file in errors. */
int typed_file_read(const char *what, const char *path, size_t limit, struct buffer *out, struct error *err);
/* Whatever ends it, and without the characters that nobody can see. */
void typed_take_line(struct cursor *text, struct buffer *out);
/* Without quotes around it, or a comment after it. To be freed. */
char *typed_value(const char *written);
