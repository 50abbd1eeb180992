/* What follows an instruction's flags, in each of the shapes that it can have. They fill in `words`. */
#pragma once

#include "template/dockerfile/instruction.h"

typedef int arguments_reader(struct cursor text, struct lines *lines, struct instruction *in,
                             struct error *err);

arguments_reader arguments_whole;        /* USER, WORKDIR */
arguments_reader arguments_list;         /* FROM, EXPOSE */
arguments_reader arguments_command;      /* CMD, ENTRYPOINT, SHELL */
arguments_reader arguments_run;          /* a command that may have heredocs */
arguments_reader arguments_paths;        /* COPY, ADD */
arguments_reader arguments_pairs;        /* ENV, LABEL */
arguments_reader arguments_declarations; /* ARG */
