#include "audit/export/webhook.h"

#include "audit/export/page.h"
#include "base/base64.h"
#include "base/clock.h"
#include "http/head.h"

#include <inttypes.h>
#include <openssl/hmac.h>

void webhook_write(struct cursor line, struct buffer *out, char ret_id[SHA256_HEX_SIZE])
{
    struct audit_line record;
    bool is_sound = line_is_sound(line, &record);
    _auto_json_ json_t *type = json_bytes(is_sound ? record.type : cursor_of_string(DAMAGED_TYPE));
    char time[RFC3339_SIZE];

    rfc3339_format(is_sound ? record.time_ms : clock_unix_ms(), time);
    buffer_add_text(out, "{\"type\":");
    json_write(out, type);
    buffer_printf(out, ",\"timestamp\":\"%s\",\"data\":", time);
    if (is_sound) {
        /* Byte for byte, so that the receiver can check the chain. */
        buffer_add_cursor(out, line);
        ret_id[SHA256_HEX_SIZE - 1] = '\0';
        cursor_copy(&record.hash, ret_id, SHA256_HEX_SIZE - 1);
    } else {
        _auto_json_ json_t *data = json_pack("{so}", "line", json_bytes(line));

        json_write(out, data);
        sha256_hex(line, ret_id);
    }
    buffer_add_text(out, "}");
}

void webhook_sign(const struct signing_key keys[SIGNING_KEYS_MAX], const char *id, int64_t unix_s,
                  struct cursor body, struct buffer *head)
{
    _auto_buffer_ struct buffer content = {0}, signatures = {0};

    buffer_printf(&content, "%s.%" PRId64 ".", id, unix_s);
    buffer_add_cursor(&content, body);
    for (size_t i = 0; i < SIGNING_KEYS_MAX && keys[i].size > 0; i++) {
        uint8_t digest[EVP_MAX_MD_SIZE];
        unsigned size;

        if (!HMAC(EVP_sha256(), keys[i].bytes, (int)keys[i].size, content.data, content.size, digest, &size))
            abort();
        buffer_add_text(&signatures, i > 0 ? " v1," : "v1,");
        base64_encode(&signatures, cursor_of(digest, size));
    }
    http_write_field(head, "webhook-id", id);
    buffer_printf(head, "webhook-timestamp: %" PRId64 "\r\n", unix_s);
    http_write_field(head, "webhook-signature", buffer_text(&signatures));
}
