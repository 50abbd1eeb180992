/* The templates that sandboxes can be made from, and the defaults that each gives its commands. */
#pragma once

struct sandbox_template {
    const char *id;
    const char *user;
    const char *const *envs; /* NAME=value, up to a NULL */
};

/* Takes "name" or "name:default". NULL if there is none. */
const struct sandbox_template *template_find(const char *name);
