/* One measure's rows of the Markdown table, and the notes under it. */
#pragma once

#include "base/buffer.h"
#include "samples.h"

struct report {
    struct buffer rows;
    struct buffer notes;
    bool missed;
};

struct comparison {
    const char *what;
    const struct samples *ours;
    const char *against;
    const struct samples *theirs; /* if empty, only our figures are shown */
    double bar;                   /* the most for a ratio of times, the least for one of rates; 0 for none */
    double slack_ms;              /* that ours may take beyond the bar */
    bool bar_is_aim;              /* missing it fails nothing */
    bool by_p99;                  /* else by p50 */
    bool by_gap;                  /* by how many ms later our p50 is, in place of a ratio */
    uint64_t bytes;               /* moved by each sample, to show rates in place of times */
};

void report_free(struct report *report);
void report_comparison(struct report *report, const struct comparison *comparison);
void report_amount(struct report *report, const char *what, double value, const char *unit, double most);
/* A figure with no bar. */
_printf_(3, 4) void report_figure(struct report *report, const char *what, const char *format, ...);
/* A bar with no figure of its own. */
void report_outcome(struct report *report, const char *what, const char *value, const char *bar, bool met);
_printf_(2, 3) void report_note(struct report *report, const char *format, ...);

void reports_print(const struct report *reports, size_t count);
