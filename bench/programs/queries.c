// Fills, indexes, joins and sorts a table of `size` rows in an in-memory SQLite database.
#include <sqlite3.h>
#include <stdlib.h>

void workload(long size) {
    sqlite3 *database;
    char *script = sqlite3_mprintf(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, bucket INTEGER, label TEXT);"
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %ld)"
        "  INSERT INTO t SELECT i, i * 7919 %% 1000, printf('row %%d', i * 104729 %% 1000003) FROM n;"
        "CREATE INDEX by_label ON t(label);"
        "SELECT bucket, count(*), max(label) FROM t GROUP BY bucket ORDER BY 3;"
        "SELECT count(*) FROM t a JOIN t b ON a.label = b.label WHERE a.label LIKE '%%7%%';"
        "UPDATE t SET label = upper(label) WHERE bucket < 300;"
        "DELETE FROM t WHERE id %% 3 = 0;",
        size);
    if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, NULL, NULL, NULL)) exit(1);
    sqlite3_close(database);
    sqlite3_free(script);
}
