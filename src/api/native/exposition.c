#include "api/native/exposition.h"

void exposition_free(struct exposition *out)
{
    buffer_free(&out->text);
}

void exposition_begin(struct exposition *out, const char *family, const char *type, const char *help)
{
    out->family = family;
    buffer_printf(&out->text, "# HELP %s %s\n# TYPE %s %s\n", family, help, family, type);
}

static void add_escaped(struct buffer *out, const char *value)
{
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buffer_add_u8(out, '\\');
        buffer_add_u8(out, *value == '\n' ? 'n' : (uint8_t)*value);
    }
}

void exposition_add(struct exposition *out, const char *suffix, const char *const *labels, double value)
{
    buffer_printf(&out->text, "%s%s", out->family, suffix);
    for (const char *const *label = labels; *label; label += 2) {
        buffer_printf(&out->text, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        add_escaped(&out->text, label[1]);
        buffer_add_text(&out->text, label[2] ? "\"" : "\"}");
    }
    buffer_printf(&out->text, " %.15g\n", value);
}
