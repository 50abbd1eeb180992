#include "report.h"

#include <stdarg.h>
#include <stdio.h>

void report_free(struct report *report)
{
    buffer_free(&report->rows);
    buffer_free(&report->notes);
}

static const char *judge(struct report *report, bool met)
{
    report->missed |= !met;
    return met ? "met" : "**missed**";
}

static void add_percentiles(struct buffer *row, const struct samples *samples, uint64_t bytes)
{
    static const unsigned percents[] = {50, 99};

    for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
        double ms = samples_percentile(samples, percents[i]);

        if (bytes)
            buffer_printf(row, " %.0f MB/s |", (double)bytes / ms / 1e3);
        else
            buffer_printf(row, " %.2f ms |", ms);
    }
}

static void add_verdict(struct report *report, const struct comparison *c)
{
    unsigned percent = c->by_p99 ? 99 : 50;
    double ours = samples_percentile(c->ours, percent), theirs = samples_percentile(c->theirs, percent);
    double ratio = c->bytes ? theirs / ours : ours / theirs;
    bool met = c->bytes ? ratio >= c->bar : ours <= c->bar * theirs + c->slack_ms;
    const char *sign = c->bytes ? "≥" : "≤";

    buffer_printf(&report->rows, " %.3f%s |", ratio, c->by_p99 ? " (p99)" : "");
    if (c->bar == 0)
        buffer_add_text(&report->rows, " | |\n");
    else if (c->bar_is_aim)
        buffer_printf(&report->rows, " aim: %s %g | aim %s |\n", sign, c->bar, met ? "met" : "missed");
    else if (c->slack_ms > 0)
        buffer_printf(&report->rows, " %s %g, plus %g ms | %s |\n", sign, c->bar, c->slack_ms,
                      judge(report, met));
    else
        buffer_printf(&report->rows, " %s %g | %s |\n", sign, c->bar, judge(report, met));
}

static void add_gap(struct report *report, const struct comparison *c)
{
    double gap = samples_percentile(c->ours, 50) - samples_percentile(c->theirs, 50);

    buffer_printf(&report->rows, " %+.2f ms |", gap);
    if (c->bar == 0)
        buffer_add_text(&report->rows, " | |\n");
    else
        buffer_printf(&report->rows, " ≤ %+g ms | %s |\n", c->bar, judge(report, gap <= c->bar));
}

void report_comparison(struct report *report, const struct comparison *c)
{
    buffer_printf(&report->rows, "| %s |", c->what);
    add_percentiles(&report->rows, c->ours, c->bytes);
    if (c->theirs->count == 0) {
        buffer_add_text(&report->rows, " | | | | | not judged |\n");
        return;
    }
    buffer_printf(&report->rows, " %s |", c->against);
    add_percentiles(&report->rows, c->theirs, c->bytes);
    if (c->by_gap)
        add_gap(report, c);
    else
        add_verdict(report, c);
}

void report_outcome(struct report *report, const char *what, const char *value, const char *bar, bool met)
{
    buffer_printf(&report->rows, "| %s | %s | | | | | | %s | %s |\n", what, value, bar, judge(report, met));
}

void report_amount(struct report *report, const char *what, double value, const char *unit, double most)
{
    char shown[64], bar[64];

    snprintf(shown, sizeof shown, "%.3f %s", value, unit);
    snprintf(bar, sizeof bar, "≤ %g %s", most, unit);
    report_outcome(report, what, shown, bar, value <= most);
}

void report_figure(struct report *report, const char *what, const char *format, ...)
{
    char value[64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    buffer_printf(&report->rows, "| %s | %s | | | | | | | not judged |\n", what, value);
}

void report_note(struct report *report, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_printf(&report->notes, "- %s\n", text);
}

void reports_print(const struct report *reports, size_t count)
{
    puts("| Measure | p50 | p99 | Against | p50 | p99 | Ratio | Bar | Result |");
    puts("|---|--:|--:|---|--:|--:|--:|---|---|");
    for (size_t i = 0; i < count; i++)
        fputs(buffer_text(&reports[i].rows), stdout);
    puts("");
    for (size_t i = 0; i < count; i++)
        fputs(buffer_text(&reports[i].notes), stdout);
}
