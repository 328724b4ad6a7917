/* Prints a line, and waits to be killed. Given `title TEXT`, it first overwrites its arguments, as daemons
 * do. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "title") == 0) {
        size_t size = strlen(argv[2]), room = (size_t)(argv[2] - argv[0]) + size;
        memmove(argv[0], argv[2], size);
        memset(argv[0] + size, 0, room - size);
    }
    puts("ready");
    fflush(stdout);
    pause();
}
