#include "store/bookmarks.h"

#include "store/database.h"

int bookmarks_introduce(const char *receiver, struct error *err)
{
    /* The row for no team marks the receiver as known, also while there are no chains. */
    static struct statement insert = {
        .sql =
            "INSERT INTO bookmarks SELECT ?1, team, seq FROM (SELECT team, seq FROM chains UNION ALL SELECT "
            "'', 0) WHERE NOT EXISTS (SELECT 1 FROM bookmarks WHERE receiver = ?1)"};

    return statement_run(&insert, err, "t", receiver);
}

int bookmark_read(const char *receiver, const char *team, int64_t *ret_seq, struct error *err)
{
    static struct statement select = {.sql = "SELECT seq FROM bookmarks WHERE receiver = ? AND team = ?"};
    int r = statement_start(&select, err, "tt", receiver, team);

    *ret_seq = 0;
    while (r >= 0 && (r = statement_next(&select, err)) > 0)
        *ret_seq = sqlite3_column_int64(select.compiled, 0);
    return r;
}

int bookmark_write(const char *receiver, const char *team, int64_t seq, struct error *err)
{
    static struct statement replace = {.sql = "REPLACE INTO bookmarks VALUES (?, ?, ?)"};

    return statement_run(&replace, err, "tti", receiver, team, seq);
}

int bookmarks_list_behind(const char *receiver, struct buffer *out, struct error *err)
{
    static struct statement select = {
        .sql = "SELECT c.team, ifnull(b.seq, 0), c.seq FROM chains c LEFT JOIN bookmarks b ON b.receiver = ? "
               "AND b.team = c.team WHERE c.seq > ifnull(b.seq, 0)"};
    int r = statement_start(&select, err, "t", receiver);

    while (r >= 0 && (r = statement_next(&select, err)) > 0) {
        buffer_add_string(out, statement_text(&select, 0));
        buffer_add_u64(out, (uint64_t)sqlite3_column_int64(select.compiled, 1));
        buffer_add_u64(out, (uint64_t)sqlite3_column_int64(select.compiled, 2));
    }
    return r;
}
