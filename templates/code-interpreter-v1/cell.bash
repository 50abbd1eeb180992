#!/bin/bash
# The Bash kernel sources this for each cell. In a sourced file, the shell does not announce background jobs.
eval -- "${__cell_code-}"
