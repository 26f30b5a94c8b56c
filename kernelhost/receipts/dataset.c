#include "kernelhost/receipts/dataset.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/receipts/file_time.h"

#define CACHE_FORMAT "kernelhost digest 1"
#define MAX_ENTRY KIB

struct tree_hash {
    size_t root_size;
    const atomic_bool *abandoned;
    double changed;
    bool reads;    /* the contents, or else only what stat says */
    bool is_fresh; /* something changed so lately that another change could get the same time */
    struct hasher hasher;
};

static int digest_path(const struct tree_hash *tree, const char *path, struct digest *digest,
                       struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || digest_of_file_unless(fd, tree->abandoned, digest) < 0
               ? error_system(err, "cannot read %s", path)
               : 0;
}

static void add_status(struct tree_hash *tree, const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                             status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    hasher_add(&tree->hasher, (struct bytes){(const char *)facts, sizeof facts});
    double changed = seconds_of(status->st_ctim);
    tree->changed = MAX(tree->changed, changed);
    tree->is_fresh |= clock_wall() - changed < (status->st_ctim.tv_nsec ? 0.02 : 2);
}

static int add_content(struct tree_hash *tree, const char *path, const struct stat *status,
                       struct error *err)
{
    struct digest digest = {""};
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof target) : 0;
    if (S_ISREG(status->st_mode) && digest_path(tree, path, &digest, err) < 0)
        return -1;
    hasher_add_field(&tree->hasher, bytes_of(digest.text));
    hasher_add_field(&tree->hasher, (struct bytes){target, (size_t)MAX(size, 0)});
    return 0;
}

/* PATH_MAX bounds the depth. */
static int add_tree(struct tree_hash *tree, const char *path, struct error *err)
{
    struct stat status;
    if (tree->abandoned && *tree->abandoned)
        return error_set(err, "nobody waits for it");
    if (lstat(path, &status) < 0)
        return error_system(err, "cannot read %s", path);
    hasher_add_field(&tree->hasher, bytes_of(path + tree->root_size));
    if (!tree->reads)
        add_status(tree, &status);
    else if (add_content(tree, path, &status, err) < 0)
        return -1;
    AUTO_STRINGS struct strings names = {0};
    if (S_ISDIR(status.st_mode) && file_list(AT_FDCWD, path, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = xasprintf("%s/%s", path, names.items[i]);
        if (add_tree(tree, child, err) < 0)
            return -1;
    }
    return 0;
}

static int hash_tree(struct tree_hash *tree, const char *path, struct digest *digest,
                     struct error *err)
{
    int result = add_tree(tree, path, err);
    *digest = hasher_finish(&tree->hasher);
    return result;
}

static int read_digest(const char *path, const atomic_bool *abandoned, struct digest *digest,
                       struct error *err)
{
    struct tree_hash tree = {strlen(path), abandoned, .reads = true};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        return digest_path(&tree, path, digest, err);
    return hash_tree(&tree, path, digest, err);
}

int dataset_fingerprint(const char *path, struct digest *fingerprint, struct error *err)
{
    return hash_tree(&(struct tree_hash){strlen(path)}, path, fingerprint, err);
}

int dataset_examine(const char *path, int cache, const atomic_bool *abandoned,
                    struct dataset_state *state, struct error *err)
{
    struct tree_hash tree = {strlen(path), abandoned};
    struct digest fingerprint, name = digest_of(bytes_of(path));
    if (hash_tree(&tree, path, &fingerprint, err) < 0)
        return -1;
    state->changed = tree.changed;
    AUTO_FREE char *key = xasprintf(CACHE_FORMAT " %s ", fingerprint.text);
    AUTO_BUFFER struct buffer entry = {0};
    struct error ignored; /* the cache only saves time */
    if (cache >= 0 && file_read(cache, digest_hex(&name), MAX_ENTRY, &entry, &ignored) == 0 &&
        bytes_start_with(buffer_view(&entry), key) && digest_valid(entry.data + strlen(key))) {
        memcpy(state->digest.text, entry.data + strlen(key), sizeof state->digest.text);
        return 0;
    }

    /* It can change while it is being read, too. */
    if (read_digest(path, abandoned, &state->digest, err) < 0 ||
        hash_tree(&tree, path, &fingerprint, err) < 0)
        return -1;
    AUTO_FREE char *renewed = xasprintf("%s%s", key, state->digest.text);
    if (cache >= 0 && !tree.is_fresh && tree.changed == state->changed)
        file_replace(cache, digest_hex(&name), bytes_of(renewed), 0644, &ignored);
    state->changed = tree.changed;
    return 0;
}
