/* Preloaded into a server. While the file `gate` is in its folder, a sync makes the file `waiting` and waits. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int gated(long call, int file) {
    while (access("gate", F_OK) == 0) {
        close(open("waiting", O_CREAT | O_WRONLY, 0600));
        usleep(10000);
    }
    return (int)syscall(call, file);
}

int fsync(int file) { return gated(SYS_fsync, file); }

int fdatasync(int file) { return gated(SYS_fdatasync, file); }
