/*
 * Preloaded into the programs of a jail that is shown a team's setgid folder.
 *
 * The jail's filter refuses every mode with the setgid bit, since it cannot tell a folder from a
 * program. But `cp -a` and shutil.copytree pass the bit on from each folder that they copy. This
 * gives such a folder its permissions without naming the bit. It grants nothing: the filter stays.
 */
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

#define ACCESS_LIST "system.posix_acl_access"
#define MAX_ENTRIES 512

struct access_list {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[MAX_ENTRIES];
};

/* Unlike chmod, setting the access list leaves the bit that a folder has inherited. */
static int set_through_access_list(int folder, mode_t mode)
{
    struct access_list list = {
        {htole32(POSIX_ACL_XATTR_VERSION)},
        {{htole16(ACL_USER_OBJ)}, {htole16(ACL_GROUP_OBJ)}, {htole16(ACL_OTHER)}},
    };
    ssize_t size = fgetxattr(folder, ACCESS_LIST, &list, sizeof list);
    if (size < 0 && errno != ENODATA)
        return -1;
    size_t count = size < 0 ? 3 : ((size_t)size - sizeof list.header) / sizeof list.entries[0];

    /* The owner is first and others are last. Before them is the mask, or with none the group. */
    list.entries[0].e_perm = htole16(mode >> 6 & 7);
    list.entries[count - 2].e_perm = htole16(mode >> 3 & 7);
    list.entries[count - 1].e_perm = htole16(mode & 7);
    return fsetxattr(folder, ACCESS_LIST, &list, sizeof list.header + count * sizeof *list.entries,
                     0);
}

/* Where the bit cannot be kept it is dropped, as Linux does for someone outside the group. */
static int change_folder(int folder, const struct stat *status, mode_t mode)
{
    mode_t differing = (status->st_mode ^ mode) & ALLPERMS;
    if (!differing || (differing <= ACCESSPERMS && set_through_access_list(folder, mode) == 0))
        return 0;
    return NEXT(fchmod)(folder, mode & ~(mode_t)S_ISGID);
}

EXPORTED int fchmod(int fd, mode_t mode)
{
    struct stat status;
    if (mode & S_ISGID && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return change_folder(fd, &status, mode);
    return NEXT(fchmod)(fd, mode);
}

EXPORTED int fchmodat(int fd, const char *file, mode_t mode, int flag)
{
    int how = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (flag & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
    int folder = mode & S_ISGID ? openat(fd, file, how) : -1;
    if (folder < 0)
        return NEXT(fchmodat)(fd, file, mode, flag);
    int result = fchmod(folder, mode);
    close(folder);
    return result;
}

EXPORTED int chmod(const char *file, mode_t mode)
{
    return fchmodat(AT_FDCWD, file, mode, 0);
}

EXPORTED int lchmod(const char *file, mode_t mode)
{
    return fchmodat(AT_FDCWD, file, mode, AT_SYMLINK_NOFOLLOW);
}
