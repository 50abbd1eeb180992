/* Each shell's script only asks "hutch internal-complete", so one that was saved long ago still fits. */
#include "base/text.h"
#include "cli/cli.h"

#include <stdio.h>

static const char usage[] =
    "usage: hutch completion bash | zsh | fish\n"
    "Prints the script with which that shell completes commands, options and the ids of sandboxes.\n"
    "\"meson install\" installs all three. Without that, put one of these in the shell's start-up file:\n\n"
    "  source <(hutch completion bash)\n"
    "  source <(hutch completion zsh)\n"
    "  hutch completion fish | source\n";

static const char bash[] =
    "# shellcheck shell=bash\n"
    "_hutch() {\n"
    "    local typed=${COMP_LINE:0:COMP_POINT} words line\n"
    "    # Not COMP_WORDS, which is also split at = and :\n"
    "    # shellcheck disable=SC2162\n"
    "    read -a words <<<\"$typed\"\n"
    "    [[ $typed != *[^\\\\][[:space:]] ]] || words+=('')\n"
    "    local before=${words[-1]%\"$2\"}\n"
    "    COMPREPLY=()\n"
    "    while IFS=$'\\t' read -r line _; do\n"
    "        if [[ $line == :files ]]; then\n"
    "            compopt -o default\n"
    "        else\n"
    "            COMPREPLY+=(\"${line#\"$before\"}\")\n"
    "        fi\n"
    "    done < <(\"${1/#\\~\\//$HOME/}\" internal-complete \"${words[@]:1}\" 2>/dev/null)\n"
    "}\n"
    "complete -F _hutch hutch\n";

static const char zsh[] = "#compdef hutch\n"
                          "_hutch() {\n"
                          "    local line\n"
                          "    local -a found\n"
                          "    for line in ${(f)\"$(${~words[1]} internal-complete "
                          "\"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\" 2>/dev/null)\"}; do\n"
                          "        if [[ $line == :files ]]; then\n"
                          "            compset -P '--[a-z-]##='\n"
                          "            _files\n"
                          "        else\n"
                          "            found+=(\"${${line//:/\\\\:}/$'\\t'/:}\")\n"
                          "        fi\n"
                          "    done\n"
                          "    (( $#found == 0 )) || _describe hutch found\n"
                          "}\n"
                          "if [[ $funcstack[1] == _hutch ]]; then\n"
                          "    _hutch \"$@\"\n"
                          "else\n"
                          "    compdef _hutch hutch\n"
                          "fi\n";

static const char fish[] =
    "function __hutch_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l current (commandline -ct)\n"
    "    set -l program (string replace -r '^~/' $HOME/ -- $words[1])\n"
    "    for line in ($program internal-complete $words[2..] \"$current\" 2>/dev/null)\n"
    "        if test \"$line\" = :files\n"
    "            set -l option (string match -r -- '^--[a-z-]+=' \"$current\")\n"
    "            printf '%s\\n' \"$option\"(__fish_complete_path (string replace -r -- '^--[a-z-]+=' '' "
    "\"$current\"))\n"
    "        else\n"
    "            printf '%s\\n' $line\n"
    "        end\n"
    "    end\n"
    "end\n"
    "complete -c hutch -f -a '(__hutch_complete)'\n";

int command_completion(int argc, char **argv)
{
    static const struct {
        const char *word, *text;
    } texts[] = {{"bash", bash}, {"zsh", zsh}, {"fish", fish}, {"--help", usage}, {"-h", usage}};

    for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(texts); i++)
        if (text_equal(argv[1], texts[i].word))
            return fputs(texts[i].text, stdout) < 0 || fflush(stdout) != 0
                       ? cli_fail("cannot print the script")
                       : EXIT_SUCCESS;
    return cli_wrong_call(usage, "name one shell: bash, zsh or fish");
}
