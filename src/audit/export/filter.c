#include "audit/export/filter.h"

#include "audit/reading.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

static const char *const types[] = {"access.denied",     "approval.decide",
                                    "approval.lapse",    "approval.request",
                                    "audit.damaged",     "audit.expire",
                                    "audit.flood",       "audit.gap",
                                    "cell.end",          "cell.execute",
                                    "context.create",    "context.remove",
                                    "context.restart",   "exec",
                                    "exec.gap",          "export.drop",
                                    "export.probe",      "file.content",
                                    "file.list",         "file.mkdir",
                                    "file.move",         "file.read",
                                    "file.remove",       "file.stat",
                                    "file.watch",        "file.write",
                                    "key.create",        "key.revoke",
                                    "key.sign_in",       "limit.memory",
                                    "limit.network",     "limit.request",
                                    "network.allow",     "network.allowed",
                                    "network.denied",    "network.failed",
                                    "network.update",    "process.attach",
                                    "process.detach",    "process.end",
                                    "process.signal",    "process.start",
                                    "quota.set",         "rule.deny",
                                    "rules.set",         "sandbox.arrive",
                                    "sandbox.changes",   "sandbox.connect",
                                    "sandbox.create",    "sandbox.diff",
                                    "sandbox.end",       "sandbox.fork",
                                    "sandbox.hibernate", "sandbox.kill",
                                    "sandbox.leave",     "sandbox.pause",
                                    "sandbox.resume",    "sandbox.retain",
                                    "sandbox.rollback",  "sandbox.snapshot",
                                    "sandbox.stay",      "sandbox.strand",
                                    "sandbox.timeout",   "sandbox.undo",
                                    "secret.create",     "secret.delete",
                                    "secret.update",     "secret.use",
                                    "template.build",    "template.cancel",
                                    "template.delete",   "template.export",
                                    "template.pool",     "template.prune",
                                    "template.register", "template.tag",
                                    "template.untag",    "template.update",
                                    "template.upload",   "terminal.end",
                                    "terminal.start",    "tripwire.alert",
                                    "tripwire.freeze",   "tripwire.kill",
                                    "tripwire.release",  "volume.change",
                                    "volume.create",     "volume.delete",
                                    "volume.list",       "volume.mkdir",
                                    "volume.read",       "volume.remove",
                                    "volume.stat",       "volume.write"};

/* NULL if the word matches a type. */
static const char *nearest_type(const char *word)
{
    const char *nearest = types[0];

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (audit_type_is_among(word, cursor_of_string(types[i])))
            return NULL;
        if (text_distance(word, types[i]) < text_distance(word, nearest))
            nearest = types[i];
    }
    return nearest;
}

void filter_report_misses(const struct receiver *receiver)
{
    for (struct cursor rest = cursor_of_string(receiver->types), field; cursor_field(&rest, ',', &field);) {
        _auto_free_ char *word = xmemdup(field.data, field.size);
        const char *nearest = nearest_type(word);

        if (nearest)
            log_warn("%s.events has \"%s\", which is no event's type: the nearest is %s", receiver->name,
                     word, nearest);
    }
}
