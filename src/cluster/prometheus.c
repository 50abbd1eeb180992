/* All nodes' metrics as one scrape, with the label `node`. The lines of a family must stand together. */
#include "base/memory.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"

#define MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* `families` has an array of lines for each name. */
static void add_node(json_t *families, const struct answer *answer)
{
    json_t *lines = NULL;
    bool is_new = false;

    for (struct cursor rest = buffer_cursor(&answer->body), line; cursor_field(&rest, '\n', &line);) {
        struct cursor words = line, name;

        if (cursor_accept(&words, "# HELP ") && cursor_field(&words, ' ', &name)) {
            _auto_free_ char *family = xmemdup(name.data, name.size);

            if ((is_new = !json_object_get(families, family)))
                json_object_set_new(families, family, json_array());
            lines = json_object_get(families, family);
        }
        words = line;
        if (cursor_accept(&words, "#")) {
            if (is_new)
                json_array_append_new(lines, json_bytes(line));
        } else if (cursor_until(&words, cursor_of_string("{"), &name)) {
            json_array_append_new(lines, json_sprintf("%.*s{node=\"%s\",%.*s", (int)name.size, name.data,
                                                      answer->node->name, (int)words.size, words.data));
        } else if (cursor_until(&words, cursor_of_string(" "), &name)) {
            json_array_append_new(lines, json_sprintf("%.*s{node=\"%s\"} %.*s", (int)name.size, name.data,
                                                      answer->node->name, (int)words.size, words.data));
        }
    }
}

int merge_prometheus(struct call *call, struct error *err)
{
    _auto_gathering_ struct gathering gathering = {0};
    _auto_json_ json_t *families = json_object();
    _auto_buffer_ struct buffer text = {0};
    const char *family;
    json_t *lines;
    int r = merge_gather(call, NULL, NULL, &gathering, err);

    if (r <= 0)
        return r;
    buffer_add_text(
        &text,
        "# HELP hutch_node_up 0 if the node's metrics are missing here.\n# TYPE hutch_node_up gauge\n");
    for_each_answer (answer, &gathering) {
        buffer_printf(&text, "hutch_node_up{node=\"%s\"} %d\n", answer->node->name,
                      answer->failure.code == 0);
        if (answer->failure.code == 0)
            add_node(families, answer);
    }
    json_object_foreach (families, family, lines)
        for (size_t i = 0; i < json_array_size(lines); i++)
            buffer_printf(&text, "%s\n", json_string_value(json_array_get(lines, i)));
    merge_note_partial(call, &gathering);
    call_allow_origin(call);
    http_reply(call->http, 200, MEDIA_TYPE, buffer_cursor(&text));
    return 0;
}
