#include "store/build_lines.h"

#include "base/clock.h"
#include "store/database.h"

static int add_lines(void *argument, struct error *err)
{
    static struct statement insert = {.sql = "INSERT INTO build_lines VALUES (?, ?, ?, ?, ?, ?)"};
    const struct build_lines *lines = argument;
    int64_t position = lines->first_position, now_ms = clock_unix_ms();
    struct cursor rest = lines->messages;
    int r = 0;

    for (const char *message; r == 0 && cursor_string(&rest, &message);)
        r = statement_run(&insert, err, "tiiitt", lines->build_id, position++, now_ms, (int64_t)lines->level,
                          lines->step, message);
    return r;
}

int store_add_build_lines(const struct build_lines *lines, struct error *err)
{
    return database_run(add_lines, (void *)lines, err);
}

struct line_reading {
    const struct build_line_query *query;
    json_t *out;
};

#define SELECT_LINES(order)                                                                                  \
    {                                                                                                        \
        .sql = "SELECT time_ms, level, step, message FROM build_lines WHERE build_id = ? AND level >= ? "    \
               "AND time_ms BETWEEN ? AND ? ORDER BY position " order " LIMIT ? OFFSET ?"                    \
    }

static int read_lines(void *argument, struct error *err)
{
    static struct statement statements[] = {SELECT_LINES("ASC"), SELECT_LINES("DESC")};
    const struct line_reading *reading = argument;
    const struct build_line_query *query = reading->query;
    struct statement *select = &statements[query->newest_first];
    int r = statement_start(select, err, "tiiiii", query->build_id, (int64_t)query->least_level,
                            query->from_ms, query->until_ms, query->limit, query->offset);

    while (r >= 0 && (r = statement_next(select, err)) > 0)
        json_array_append_new(
            reading->out,
            json_pack("{so ss ss so}", "timestamp", json_time(sqlite3_column_int64(select->compiled, 0)),
                      "level", log_level_name(sqlite3_column_int(select->compiled, 1)), "step",
                      statement_text(select, 2), "message", json_text(statement_text(select, 3))));
    return r;
}

int store_read_build_lines(const struct build_line_query *query, json_t *out, struct error *err)
{
    return database_run(read_lines, &(struct line_reading){query, out}, err);
}
