#include "base/list.h"
#include "base/text.h"
#include "base/typed.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "rules/rulebook.h"

#define ROUTE "/hutch/v1/rules"

static const char usage[] = "usage: hutch rules [OPTION]... [set FILE | clear]\n"
                            "Shows or replaces the operator's rules, which hold for every sandbox. FILE may "
                            "be -, and has lines such as:\n\n"
                            "    deny command terraform destroy*      alert quota 80%\n"
                            "    ask write /etc/*                     freeze canary AWS_SECRET_ACCESS_KEY\n"
                            "    ask host *.example.com               freeze denied-connections 50 in 10s\n"
                            "    allow GET api.example.com/*          freeze denied-names 50 in 10s\n"
                            "    ask POST api.example.com/v1/charges* kill sent 500M\n"
                            "    deny * api.example.com/*             kill cpu 90% for 10m\n\n" COMMON_USAGE;

struct rules_command {
    struct command command;
    const char *file; /* NULL: no rules */
};

static int show_rules(struct command *command, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *rules = NULL;

    if (endpoint_call(&command->server, "GET", ROUTE, NULL, &rules, err) < 0)
        return err->code;
    for (struct cursor rest = cursor_of_string(reply_text(rules, "text")); rest.size > 0;) {
        _auto_buffer_ struct buffer line = {0};

        typed_take_line(&rest, &line);
        /* As it is, so that it can be edited and set again. Only the operator wrote it. */
        buffer_printf(&text, "%s\n", buffer_text(&line));
    }
    return command->json ? console_write_json(json_incref(rules), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int set_rules(struct command *command, struct error *err)
{
    const char *file = container_of(command, struct rules_command, command)->file;
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *rules = NULL;

    if (file && typed_file_read("rules file", text_equal(file, "-") ? "/dev/stdin" : file,
                                RULES_TEXT_SIZE_MAX, &text, err) < 0)
        return err->code;

    if (file && cursor_trim(buffer_cursor(&text)).size == 0)
        return error_set(err, -EINVAL, "%s is empty: to remove all rules, run \"hutch rules clear\"", file);

    json_t *body = json_pack("{ss}", "text", buffer_text(&text));
    if (!body)
        return error_set(err, -EINVAL, "%s is not UTF-8: save it as that", file);
    if (endpoint_call(&command->server, "PUT", ROUTE, body, &rules, err) < 0)
        return err->code;
    return command->json ? console_write_json(json_incref(rules), err) : 0;
}

int command_rules(int argc, char **argv)
{
    struct rules_command self = {.command.usage = usage};
    int status = command_only_common_options(&self.command, argc, argv);

    if (status != GO_ON)
        return status;
    if (optind == argc)
        return command_perform(&self.command, show_rules);
    self.file = argv[optind + 1];
    if (text_equal(argv[optind], self.file ? "set" : "clear") && argc - optind <= 2)
        return command_perform(&self.command, set_rules);
    return cli_wrong_call(usage, "rules takes nothing, \"set FILE\" or \"clear\"");
}
