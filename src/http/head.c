#include "http/head.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

void http_head_free(struct http_head *head)
{
    buffer_free(&head->target);
    buffer_free(&head->reason);
    buffer_free(&head->fields);
    *head = (struct http_head){0};
}

bool http_next_field(struct cursor *fields, struct http_field *ret)
{
    return cursor_string(fields, &ret->name) && cursor_string(fields, &ret->value);
}

const char *http_header(const struct http_head *head, const char *name)
{
    struct cursor fields = buffer_cursor(&head->fields);

    for (struct http_field field; http_next_field(&fields, &field);)
        if (strcasecmp(field.name, name) == 0)
            return field.value;
    return NULL;
}

size_t http_header_count(const struct http_head *head, const char *name)
{
    struct cursor fields = buffer_cursor(&head->fields);
    size_t count = 0;

    for (struct http_field field; http_next_field(&fields, &field);)
        count += strcasecmp(field.name, name) == 0;
    return count;
}

bool http_header_has_token(const struct http_head *head, const char *name, const char *token)
{
    struct cursor fields = buffer_cursor(&head->fields);

    for (struct http_field field; http_next_field(&fields, &field);) {
        if (strcasecmp(field.name, name) != 0)
            continue;
        for (struct cursor list = cursor_of_string(field.value), item; cursor_field(&list, ',', &item);) {
            item = cursor_trim(item);
            if (item.size == strlen(token) && strncasecmp((const char *)item.data, token, item.size) == 0)
                return true;
        }
    }
    return false;
}

bool http_has_media_type(const struct http_head *head, const char *type)
{
    const char *value = http_header(head, "Content-Type");
    const char *rest = value ? text_after_nocase(value, type) : NULL;

    return rest && (*rest == '\0' || *rest == ';' || *rest == ' ');
}

bool http_is_token_character(uint8_t c)
{
    return isalnum(c) || (c != 0 && strchr("!#$%&'*+-.^_`|~", c));
}

bool http_names_are_alike(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if ((*a == '_' ? '-' : tolower((uint8_t)*a)) != (*b == '_' ? '-' : tolower((uint8_t)*b)))
            return false;
    return !*a && !*b;
}

void http_add_field(struct buffer *fields, const char *name, const char *value)
{
    buffer_add_string(fields, name);
    buffer_add_string(fields, value);
}

void http_write_text(struct buffer *out, const char *text)
{
    size_t length = strlen(text);
    uint8_t *to = buffer_reserve(out, length);

    for (size_t i = 0; i < length; i++) {
        uint8_t c = (uint8_t)text[i];

        to[i] = (c < ' ' && c != '\t') || c == 0x7F ? ' ' : c;
    }
    buffer_commit(out, length);
}

void http_write_field(struct buffer *out, const char *name, const char *value)
{
    buffer_add_text(out, name);
    buffer_add_text(out, ": ");
    http_write_text(out, value);
    buffer_add_text(out, "\r\n");
}
