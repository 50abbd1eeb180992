/* For a sanitized hutch. Its processes start each other with an empty environment, so the options are built
 * in. */

/* The sanitizers look for these names. */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/*
 * The search for leaks needs ptrace and /proc, which confined processes lack: the fuzz targets and the unit
 * tests have it. Each clone of a worker copies the tables of all its pages, so little freed memory is held
 * back.
 */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:quarantine_size_mb=2:malloc_context_size=8:abort_on_error=1:allow_addr2line=1";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1:halt_on_error=1:abort_on_error=1";
}
