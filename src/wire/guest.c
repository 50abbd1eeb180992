#include "wire/guest.h"

static void add_string(struct buffer *out, const char *text)
{
    buffer_add_string(out, text ? text : "");
}

static bool read_bool(struct cursor *in, bool *ret)
{
    uint8_t byte;

    if (!cursor_u8(in, &byte))
        return false;
    *ret = byte != 0;
    return true;
}

void command_encode(struct buffer *out, const struct command *command)
{
    add_string(out, command->request_id);
    add_string(out, command->user);
    add_string(out, command->cwd);
    add_string(out, command->tag);
    buffer_add_blob(out, command->arguments);
    buffer_add_blob(out, command->sandbox_envs);
    buffer_add_blob(out, command->envs);
    buffer_add_u64(out, command->timeout_ms);
    buffer_add_u32(out, command->columns);
    buffer_add_u32(out, command->rows);
    buffer_add_u8(out, command->has_terminal);
    buffer_add_u8(out, command->has_stdin);
    add_string(out, command->run);
}

bool command_decode(struct cursor in, struct command *ret)
{
    ret->run = "";
    return cursor_string(&in, &ret->request_id) && cursor_string(&in, &ret->user) &&
           cursor_string(&in, &ret->cwd) && cursor_string(&in, &ret->tag) &&
           cursor_blob(&in, &ret->arguments) && cursor_blob(&in, &ret->sandbox_envs) &&
           cursor_blob(&in, &ret->envs) && cursor_u64(&in, &ret->timeout_ms) &&
           cursor_u32(&in, &ret->columns) && cursor_u32(&in, &ret->rows) &&
           read_bool(&in, &ret->has_terminal) && read_bool(&in, &ret->has_stdin) &&
           (in.size == 0 || cursor_string(&in, &ret->run));
}

void command_exit_encode(struct buffer *out, const struct command_exit *exit)
{
    buffer_add_u32(out, exit->code);
    buffer_add_u32(out, exit->signal);
    buffer_add_u8(out, exit->timed_out);
    buffer_add_u8(out, exit->killed_on_request);
    buffer_add_u8(out, exit->out_of_memory);
    buffer_add_u64(out, exit->ago_ms);
}

bool command_exit_decode(struct cursor in, struct command_exit *ret)
{
    ret->out_of_memory = false;
    ret->ago_ms = 0;
    return cursor_u32(&in, &ret->code) && cursor_u32(&in, &ret->signal) && read_bool(&in, &ret->timed_out) &&
           read_bool(&in, &ret->killed_on_request) && (in.size == 0 || read_bool(&in, &ret->out_of_memory)) &&
           (in.size == 0 || cursor_u64(&in, &ret->ago_ms)) && ret->code <= 255 && ret->signal <= 127;
}

void await_request_encode(struct buffer *out, const struct await_request *request)
{
    add_string(out, request->run);
    buffer_add_u64(out, request->heard);
    buffer_add_u64(out, request->start_size);
    buffer_add_u64(out, request->end_size);
}

bool await_request_decode(struct cursor in, struct await_request *ret)
{
    return cursor_string(&in, &ret->run) && cursor_u64(&in, &ret->heard) &&
           cursor_u64(&in, &ret->start_size) && cursor_u64(&in, &ret->end_size);
}

void process_request_encode(struct buffer *out, const struct process_request *request)
{
    buffer_add_u32(out, request->pid);
    add_string(out, request->tag);
    buffer_add_u32(out, request->signal);
    buffer_add_u32(out, request->columns);
    buffer_add_u32(out, request->rows);
    buffer_add_u8(out, request->replay);
}

bool process_request_decode(struct cursor in, struct process_request *ret)
{
    return cursor_u32(&in, &ret->pid) && cursor_string(&in, &ret->tag) && cursor_u32(&in, &ret->signal) &&
           cursor_u32(&in, &ret->columns) && cursor_u32(&in, &ret->rows) && read_bool(&in, &ret->replay);
}

void file_request_encode(struct buffer *out, const struct file_request *request)
{
    add_string(out, request->user);
    add_string(out, request->path);
    add_string(out, request->name);
    buffer_add_blob(out, request->metadata);
    buffer_add_u64(out, request->offset);
    buffer_add_u64(out, request->length);
    buffer_add_u32(out, request->depth);
    buffer_add_u8(out, request->recursive);
    buffer_add_u8(out, request->with_entries);
}

bool file_request_decode(struct cursor in, struct file_request *ret)
{
    return cursor_string(&in, &ret->user) && cursor_string(&in, &ret->path) &&
           cursor_string(&in, &ret->name) && cursor_blob(&in, &ret->metadata) &&
           cursor_u64(&in, &ret->offset) && cursor_u64(&in, &ret->length) && cursor_u32(&in, &ret->depth) &&
           read_bool(&in, &ret->recursive) && read_bool(&in, &ret->with_entries);
}

void file_entry_encode(struct buffer *out, const struct file_entry *entry)
{
    add_string(out, entry->path);
    add_string(out, entry->owner);
    add_string(out, entry->group);
    add_string(out, entry->link_text);
    add_string(out, entry->link_target);
    buffer_add_blob(out, entry->metadata);
    buffer_add_u64(out, entry->size);
    buffer_add_u64(out, entry->modified_ms);
    buffer_add_u32(out, entry->mode);
    buffer_add_u32(out, entry->uid);
    buffer_add_u32(out, entry->gid);
    buffer_add_u64(out, entry->accessed_ms);
    buffer_add_u64(out, entry->changed_ms);
}

bool file_entry_decode(struct cursor in, struct file_entry *ret)
{
    return cursor_string(&in, &ret->path) && cursor_string(&in, &ret->owner) &&
           cursor_string(&in, &ret->group) && cursor_string(&in, &ret->link_text) &&
           cursor_string(&in, &ret->link_target) && cursor_blob(&in, &ret->metadata) &&
           cursor_u64(&in, &ret->size) && cursor_u64(&in, &ret->modified_ms) && cursor_u32(&in, &ret->mode) &&
           ret->size <= INT64_MAX && cursor_u32(&in, &ret->uid) && cursor_u32(&in, &ret->gid) &&
           cursor_u64(&in, &ret->accessed_ms) && cursor_u64(&in, &ret->changed_ms);
}

void file_event_encode(struct buffer *out, const struct file_event *event)
{
    buffer_add_u32(out, event->change);
    add_string(out, event->name);
    buffer_add_blob(out, event->entry);
}

bool file_event_decode(struct cursor in, struct file_event *ret)
{
    return cursor_u32(&in, &ret->change) && cursor_string(&in, &ret->name) && cursor_blob(&in, &ret->entry) &&
           ret->change >= FILE_CREATED && ret->change <= FILE_CHMODDED;
}

void settlement_encode(struct buffer *out, const struct settlement *settlement)
{
    add_string(out, settlement->path);
    buffer_add_u32(out, settlement->uid);
    buffer_add_u32(out, settlement->gid);
    buffer_add_u32(out, settlement->mode);
}

bool settlement_decode(struct cursor in, struct settlement *ret)
{
    return cursor_string(&in, &ret->path) && cursor_u32(&in, &ret->uid) && cursor_u32(&in, &ret->gid) &&
           cursor_u32(&in, &ret->mode);
}

void difference_encode(struct buffer *out, const struct difference *difference)
{
    add_string(out, difference->path);
    buffer_add_u32(out, difference->mode_before);
    buffer_add_u32(out, difference->mode_after);
    buffer_add_u8(out, difference->content_differs);
}

bool difference_decode(struct cursor in, struct difference *ret)
{
    return cursor_string(&in, &ret->path) && cursor_u32(&in, &ret->mode_before) &&
           cursor_u32(&in, &ret->mode_after) && read_bool(&in, &ret->content_differs);
}
