/* Preloaded into a server, makes each sync DELAY_MS slower, as on a network disk. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int file) {
    struct timespec left = {.tv_nsec = DELAY_MS * 1000000L};
    while (nanosleep(&left, &left) != 0) {
    }
    return (int)syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
