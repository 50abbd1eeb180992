/* What a command prints for --help, in its parts. The completions and the manual are made from nothing else.
 */
#pragma once

#include "base/json.h"
#include "cli/cli.h"

struct help_text {
    json_t *synopses; /* strings: what follows "hutch NAME" in each line of the usage */
    /* In their order: {"text"} for a paragraph, {"example"}, and {"term", "text"} for an option or a form. */
    json_t *parts;
};

int help_text_read(const struct subcommand *command, struct help_text *ret, struct error *err);
void help_text_free(struct help_text *help);
