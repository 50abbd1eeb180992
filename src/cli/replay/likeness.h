/* When two outputs count as the same, though their bytes are not. It does no I/O. */
#pragma once

#include "base/buffer.h"

/* Whether `whole` is a start of `one` and a start of `other`, mixed in any way. A command's two streams race.
 */
bool is_mixture(struct cursor whole, struct cursor one, struct cursor other);
/* Whether `shorter` is a start and an end of `longer`, as when less of an output was kept. */
bool is_start_and_end(struct cursor shorter, struct cursor longer);
/* A cell's reply as text, without its times, its count, and the chance of how its streams were cut and mixed.
 */
void cell_reply_as_text(struct cursor reply, struct buffer *out);
