#include "sandbox/template.h"

#include "base/text.h"
#include "wire/warden.h"

static const struct sandbox_template base = {BASE_TEMPLATE, "user",
                                             (const char *const[]){"LANG=C.UTF-8", NULL}};

const struct sandbox_template *template_find(const char *name)
{
    return text_equal(name, BASE_TEMPLATE) || text_equal(name, BASE_TEMPLATE ":default") ? &base : NULL;
}
