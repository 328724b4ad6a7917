/* usage: database SCRIPT ROUNDS. Runs an SQL script in SQLite, on a new database each round, and prints a
 * checksum. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static int add_row(void *context, int count, char **cells, char **names)
{
    unsigned *sum = context;
    (void)names;
    for (int i = 0; i < count; i++)
        for (const char *at = cells[i]; at && *at; at++)
            *sum = *sum * 31 + (unsigned char)*at;
    return 0;
}

int main(int argc, char **argv)
{
    static char script[1 << 16];
    FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!file || !fread(script, 1, sizeof script - 1, file))
        return 2;
    fclose(file);

    unsigned sum = 0;
    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
        sqlite3 *database;
        if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, add_row, &sum, NULL)) {
            fprintf(stderr, "%s\n", sqlite3_errmsg(database));
            return 1;
        }
        sqlite3_close(database);
    }
    printf("%u\n", sum);
    return 0;
}
