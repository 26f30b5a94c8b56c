#include "kernelhost/grading/course/archive.h"

#include <fnmatch.h>
#include <unistd.h>
#include <zip.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/grading/course/course.h"
#include "sandbox/unprivileged.h"
#include "sandbox/workspace.h"

#define MAX_NESTING 4
#define MAX_REMARKS 1000

struct unpacking {
    int scratch;
    const char *path; /* of the one zip; NULL for those of a hand-in */
    struct file_limits limits, used;
    struct buffer *remarks; /* a line each */
    size_t remark_count;
};

static void close_zip(zip_t **zip)
{
    if (*zip)
        zip_discard(*zip);
}

static void close_entry(zip_file_t **entry)
{
    if (*entry)
        zip_fclose(*entry);
}

PRINTF(2, 3) static void remark(struct unpacking *unpacking, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (++unpacking->remark_count > MAX_REMARKS)
        return;
    text_escape_controls(unpacking->remarks, unpacking->remark_count < MAX_REMARKS
                                                 ? utf8_head(buffer_view(&text), KIB)
                                                 : BYTES("More were left out."));
    buffer_add_char(unpacking->remarks, '\n');
}

bool archive_is_zip(const char *path)
{
    return fnmatch("*.zip", path, FNM_CASEFOLD) == 0;
}

int archive_make_scratch(struct temporary *scratch, struct error *err)
{
    struct account account = privilege_account();
    if (temporary_make(scratch, "unpack", "/var/tmp", err) < 0)
        return -1;
    AUTO_CLOSE int folder =
        workspace_open(scratch->fd, "files", O_RDONLY | O_DIRECTORY | O_CREAT, err);
    if (folder >= 0 && geteuid() == 0 && fchown(folder, account.uid, account.gid) < 0)
        return error_system(err, "cannot prepare %s", scratch->path);
    return take_fd(&folder);
}

static zip_t *open_zip(int scratch, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = workspace_open(scratch, path, O_RDONLY, err);
    int code;
    zip_t *zip = fd < 0 ? NULL : zip_fdopen(fd, 0, &code);
    if (zip)
        take_fd(&fd);
    else if (fd >= 0)
        error_usage(err, "it is not a zip file, or only part of one");
    return zip;
}

/* With slashes, which some programs on Windows get wrong. NULL for a folder and for litter. */
static char *entry_name(zip_t *zip, zip_uint64_t index)
{
    const char *stored = zip_get_name(zip, index, ZIP_FL_ENC_GUESS);
    AUTO_FREE char *name = xstrdup(stored ? stored : "");
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
    if (!name[0] || ends_with(name, "/") || files_is_litter(name))
        return NULL;
    return xstrdup(name + (starts_with(name, "./") ? 2 : 0));
}

static bool is_link(zip_t *zip, zip_uint64_t index)
{
    zip_uint8_t system;
    zip_uint32_t attributes;
    return zip_file_get_external_attributes(zip, index, 0, &system, &attributes) == 0 &&
           system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> 16);
}

/* The size that an entry states is not believed: what comes out is counted. */
static int pour(struct unpacking *unpacking, zip_file_t *entry, int fd, struct error *err)
{
    char piece[64 * KIB];
    for (zip_int64_t size; (size = zip_fread(entry, piece, sizeof(piece)));) {
        if (size < 0)
            return error_usage(err, "it is damaged (%s)", zip_file_strerror(entry));
        if ((unpacking->used.size += (uint64_t)size) > unpacking->limits.size)
            return error_usage(err, "it is past the limit of %s in all",
                               size_text(unpacking->limits.size).text);
        if (file_write_fd(fd, (struct bytes){piece, (size_t)size}) < 0)
            return error_system(err, "cannot unpack it");
    }
    return 0;
}

/* What is wrong with the entry is ERROR_USAGE; any other error is the machine's. */
static int unpack_entry(struct unpacking *unpacking, zip_t *zip, zip_uint64_t index,
                        const char *path, struct error *err)
{
    if (is_link(zip, index))
        return error_usage(err, "it is a link");
    if (path[0] == '/' || starts_with(path, "../") || strstr(path, "/../"))
        return error_usage(err, "its name leads out of the folder");
    if (!unpacking->path && same(path, TIMESTAMP_FILE))
        return error_usage(err, "the time of handing in is not the student's to state");
    if (++unpacking->used.count > unpacking->limits.count)
        return error_usage(err, "it is past the limit of %zu files", unpacking->limits.count);

    zip_stat_t status;
    AUTO(close_entry) zip_file_t *entry = zip_fopen_index(zip, index, 0);
    if (!entry || zip_stat_index(zip, index, 0, &status) < 0)
        return error_usage(err, "it cannot be read (%s)", zip_strerror(zip));
    AUTO_CLOSE int fd = workspace_open(unpacking->scratch, path, O_WRONLY | O_CREAT | O_EXCL, err);
    if (fd < 0 && !files_machine_failed(err))
        return error_usage(err, err->number == EEXIST ? "another file has that name"
                                                      : "no file can have that name here");
    if (fd < 0 || pour(unpacking, entry, fd, err) < 0) {
        struct error never_made;
        workspace_remove(unpacking->scratch, path, &never_made);
        return -1;
    }
    futimens(fd, (struct timespec[]){{status.mtime}, {status.mtime}});
    return 0;
}

/* Takes `wrapper` bytes off each name. Returns how many entries were left out. */
static int unpack(struct unpacking *unpacking, zip_t *zip, const char *path, size_t wrapper,
                  struct error *err)
{
    int skipped = 0;
    for (zip_uint64_t i = 0; i < (zip_uint64_t)zip_get_num_entries(zip, 0); i++) {
        AUTO_FREE char *name = entry_name(zip, i);
        if (!name || unpack_entry(unpacking, zip, i, name + wrapper, err) == 0)
            continue;
        if (err->kind != ERROR_USAGE)
            return error_wrap(err, "%s", name);
        remark(unpacking, "%s in %s was left out: %s.", name, path, err->text);
        skipped++;
    }
    return skipped;
}

struct contents {
    bool has_notebook, has_zip;
    size_t wrapper; /* the length of the folders that every name starts with */
};

static struct contents inspect(zip_t *zip)
{
    struct contents contents = {0};
    AUTO_FREE char *first = NULL;
    for (zip_uint64_t i = 0; i < (zip_uint64_t)zip_get_num_entries(zip, 0); i++) {
        AUTO_FREE char *name = entry_name(zip, i);
        if (!name)
            continue;
        if (!first)
            contents.wrapper = strlen(first = xstrdup(name));
        contents.has_notebook |= files_is_notebook(name);
        contents.has_zip |= archive_is_zip(name);
        size_t shared = 0;
        for (size_t at = 0; at < contents.wrapper && name[at] == first[at]; at++)
            shared = name[at] == '/' ? at + 1 : shared;
        contents.wrapper = shared;
    }
    return contents;
}

static int unpack_if_work(struct unpacking *unpacking, const char *path, bool has_notebook,
                          struct error *err)
{
    AUTO(close_zip) zip_t *zip = open_zip(unpacking->scratch, path, err);
    if (!zip && files_machine_failed(err))
        return -1;
    if (!zip) {
        remark(unpacking, "%s was not unpacked: %s.", path, err->text);
        return 0;
    }
    struct contents contents = inspect(zip);
    if (!contents.has_notebook && (has_notebook || !contents.has_zip))
        return 0;
    remark(unpacking, "%s was unpacked.", path);
    int skipped = unpack(unpacking, zip, path, contents.wrapper, err);
    return skipped ? MIN(skipped, 0) : workspace_remove(unpacking->scratch, path, err);
}

static int unpack_hand_in(struct unpacking *unpacking, struct error *err)
{
    AUTO_STRINGS struct strings tried = {0};
    for (int depth = 0; depth < MAX_NESTING; depth++) {
        AUTO_FILES struct files files = {0};
        if (files_scan(unpacking->scratch, unpacking->limits, &files, err) < 0)
            return -1;
        for (size_t i = 0; i < files.others.count; i++) {
            const char *path = files.others.items[i];
            if (!archive_is_zip(path) || strings_contain(&tried, path))
                continue;
            strings_add(&tried, path);
            if (unpack_if_work(unpacking, path, files.notebooks.count > 0, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int serve(void *context, struct buffer *answer, struct error *err)
{
    struct unpacking *unpacking = context;
    unpacking->remarks = answer;
    if (!unpacking->path)
        return unpack_hand_in(unpacking, err);
    AUTO(close_zip) zip_t *zip = open_zip(unpacking->scratch, unpacking->path, err);
    if (!zip || workspace_remove(unpacking->scratch, unpacking->path, err) < 0)
        return -1;
    return unpack(unpacking, zip, unpacking->path, 0, err) < 0 ? -1 : 0;
}

int archive_unpack(int scratch, const char *path, struct file_limits limits,
                   struct strings *skipped, struct error *err)
{
    struct unpacking unpacking = {scratch, path, limits};
    struct unprivileged_task task = {serve, &unpacking, privilege_account(), {{scratch}, 1}};
    AUTO_BUFFER struct buffer answer = {0};
    if (unprivileged_call(&task, 8 * MIB, &answer, err) < 0)
        return -1;
    for (struct bytes rest = buffer_view(&answer), line; bytes_split(&rest, '\n', &line);)
        strings_adopt(skipped, bytes_dup(line));
    return 0;
}

int archive_unpack_notebooks(int scratch, struct file_limits limits, struct strings *remarks,
                             struct error *err)
{
    return archive_unpack(scratch, NULL, limits, remarks, err);
}
