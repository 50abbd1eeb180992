/* What rules and the trail are shown of an action: a command's text, a write's path, an exec's arguments. */
#include "fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include): for their readers, which nothing else calls. */
#include "api/gate.c"
#include "guest/exec_reader.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include <sys/mman.h>

#define ARGUMENTS_MAX 16

static bool run_command(struct cursor input)
{
    _auto_buffer_ struct buffer arguments = {0}, text = {0};
    const char *last = "";

    buffer_add_cursor(&arguments, input);
    buffer_add_u8(&arguments, 0);
    add_command_text(buffer_cursor(&arguments), &text);

    /* Only a shell and its options may be left out, so no script hides from a rule. */
    struct cursor rest = buffer_cursor(&arguments);
    bool is_option = true;
    for (size_t i = 0; cursor_string(&rest, &last); i++) {
        is_option = is_option && (i == 0 ? is_shell(last) : *last == '-');
        require(is_option || !*last || holds(buffer_cursor(&text), cursor_of_string(last)));
    }
    require(text.size < arguments.size);
    return true;
}

static void sow_command(void)
{
    sow(LITERAL("/bin/bash\0-l\0-c\0rm -rf /\0name"));
    sow(LITERAL("/usr/bin/sh\0-ec"));
}

/* A user, a NUL and a path. */
static bool run_path(struct cursor input)
{
    _auto_free_ char *user = take_text(&input), *path = take_text(&input);
    _auto_free_ char *whole = whole_path(user, path), *again = whole_path("other", whole);
    _auto_free_ char *closed = xasprintf("%s/", whole);

    require(*whole == '/' && text_equal(whole, again) && !strstr(whole, "//"));
    require(!strstr(closed, "/./") && !strstr(closed, "/../"));
    return true;
}

static void sow_path(void)
{
    sow(LITERAL("user:staff\0~/a/../.ssh//key/"));
    sow(LITERAL("0\0../etc/./passwd"));
}

/* Where each argument starts in a page, and then the end of that page. The page after it is missing. */
static bool run_exec(struct cursor input)
{
    static uint8_t *page;
    _auto_buffer_ struct buffer arguments = {0};
    const char *list[ARGUMENTS_MAX + 1] = {0}, *argument;
    uint8_t count = 0;

    if (!page) {
        page = mmap(NULL, (size_t)2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(page != MAP_FAILED && mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
    }
    cursor_u8(&input, &count);
    count %= ARGUMENTS_MAX + 1;
    for (uint32_t i = 0, back = 0; i < count; i++) {
        cursor_u32(&input, &back);
        list[i] = (const char *)page + PAGE - back % (PAGE + 1);
    }

    struct cursor end = cursor_take(&input, PAGE);
    memset(page, 'x', PAGE);
    cursor_copy(&end, page + PAGE - end.size, end.size);

    _auto_free_ char *call = xasprintf("%d 0x1 %p 0x0", SYS_execve, (void *)list);
    bool is_whole = read_arguments(getpid(), call, &arguments);
    struct cursor rest = buffer_cursor(&arguments);
    size_t told = 0;

    require(arguments.size <= EXECUTION_ARGUMENTS_MAX);
    for (; cursor_string(&rest, &argument); told++) {
        require(told < count && strncmp(argument, list[told], strlen(argument)) == 0);
        require(!is_whole || text_equal(argument, list[told]));
    }
    require(rest.size == 0 && (!is_whole || told == count));
    return is_whole;
}

static void sow_exec(void)
{
    sow(LITERAL("\2\6\0\0\0\3\0\0\0ls\0-l\0"));
    sow(LITERAL("\1\0\x10\0\0\0"));
}

FUZZ_TARGET(subjects, 5000, {'c', run_command, sow_command}, {'p', run_path, sow_path},
            {'e', run_exec, sow_exec})
