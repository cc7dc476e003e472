/* Preloaded, it makes the files under $BAD_DISK fail as on NFS: $BAD_CALL says how. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_bad(int fd, const char *call) {
    const char *folder = getenv("BAD_DISK"), *bad = getenv("BAD_CALL");
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return folder && bad && !strcmp(bad, call) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
           readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
}

int fdatasync(int fd) {
    if (is_bad(fd, "size")) return ftruncate(fd, 1);
    if (is_bad(fd, "sync")) return errno = EDQUOT, -1;
    return syscall(SYS_fdatasync, fd);
}

int close(int fd) {
    int fails = is_bad(fd, "close"), closed = syscall(SYS_close, fd);
    return fails ? (errno = EDQUOT, -1) : closed;
}

ssize_t write(int fd, const void *bytes, size_t size) {
    if (is_bad(fd, "write")) return errno = ENOSPC, -1;
    return syscall(SYS_write, fd, bytes, size);
}
