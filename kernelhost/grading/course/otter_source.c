#include "kernelhost/grading/course/otter_source.h"

#include <fnmatch.h>

#include "base/assets.h"
#include "base/file.h"
#include "base/json_view.h"
#include "base/log.h"
#include "kernelhost/grading/course/archive.h"
#include "kernelhost/profile/plan/ask_python.h"
#include "notebooks/otter/otter.h"
#include "notebooks/yaml.h"
#include "sandbox/unprivileged.h"
#include "sandbox/workspace.h"

#define CONFIG_FILE "otter_config.json"
#define MAX_TEXT (16 * MIB)
#define MAX_ANSWER (8 * MIB)

static const struct file_limits ZIP_LIMITS = {100000, 8 * GIB};

static bool is_autograder(const char *path)
{
    return fnmatch("*autograder*.zip", path, FNM_PATHNAME | FNM_CASEFOLD) == 0;
}

/* otter puts the time in the name, so the last is the newest. NULL for none. */
static const char *find_zip(const struct files *files)
{
    for (size_t i = files->others.count; i-- > 0;)
        if (is_autograder(files->others.items[i]))
            return files->others.items[i];
    return NULL;
}

/* Sets `notebook` and `name` if one at the top of the folder is otter's. */
static int find_notebook(const struct assignment *assignment, struct notebook **notebook,
                         const char **name, struct error *err)
{
    const struct strings *paths = &assignment->files.notebooks;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (strchr(path, '/') || path[0] == '.' || !ends_with(path, IPYNB))
            continue;
        AUTO_NOTEBOOK struct notebook *found =
            notebook_load(assignment->folder, path, NOTEBOOK_MAX_SIZE, err);
        if (!found || !otter_claims(found))
            continue;
        if (*notebook)
            return error_usage(err, "an otter assignment has one notebook, and there are %s and %s",
                               *name, path);
        *notebook = TAKE(found);
        *name = path;
    }
    return 0;
}

/* Returns the folder that has its content. */
static int unpack(struct assignment *assignment, const char *zip, struct error *err)
{
    AUTO_STRINGS struct strings skipped = {0};
    AUTO_CLOSE int scratch = archive_make_scratch(&assignment->unpacked, err);
    if (scratch < 0 ||
        files_copy(assignment->folder, scratch, zip, true, privilege_account(), err) < 0 ||
        archive_unpack(scratch, zip, ZIP_LIMITS, &skipped, err) < 0)
        return -1;
    return skipped.count ? error_usage(err, "%s", skipped.items[0]) : take_fd(&scratch);
}

static int read_text(int dir, const char *path, struct buffer *text, struct error *err)
{
    AUTO_CLOSE int fd = workspace_open(dir, path, O_RDONLY, err);
    if (fd >= 0 && file_read_fd(fd, MAX_TEXT, text) < 0)
        return error_system(err, "cannot read %s", path);
    return fd < 0 ? -1 : 0;
}

static int describe_files(struct buffer *request, int dir, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_BUFFER struct buffer config = {0};
    file_list(dir, "tests", &names, err);
    buffer_add_text(request, "\"files\":{");
    for (size_t i = 0, count = 0; i < names.count; i++) {
        AUTO_FREE char *path = xasprintf("tests/%s", names.items[i]);
        AUTO_BUFFER struct buffer text = {0};
        if (!ends_with(path, ".py") || strchr("._", names.items[i][0]))
            continue;
        if (read_text(dir, path, &text, err) < 0)
            return -1;
        buffer_add_text(request, count++ ? "," : "");
        scan_quote(request,
                   bytes_first(bytes_of(names.items[i]), strlen(names.items[i]) - strlen(".py")));
        buffer_add_char(request, ':');
        scan_quote(request, buffer_view(&text));
    }
    if (file_exists(dir, CONFIG_FILE) && (read_text(dir, CONFIG_FILE, &config, err) < 0 ||
                                          scan_check(buffer_view(&config), err) < 0))
        return error_wrap(err, CONFIG_FILE);
    buffer_printf(request, "},\"config\":%s,", config.size ? config.data : "null");
    return 0;
}

static int respell(void *printed, struct buffer *answer, struct error *err)
{
    if (scan_check(buffer_view(printed), err) < 0)
        return -1;
    scan_add_strict(answer, buffer_view(printed), false);
    return 0;
}

/* `yaml` is the members of that object, without its braces. */
static int ask_converter(struct bytes request, struct bytes yaml, struct buffer *answer,
                         struct error *err)
{
    struct profile profile = {.quota = {1 * GIB, 1, 16, 16 * MIB}};
    struct resolved_profile python = {&profile, ENGINE_PYTHON};
    const char *arguments[] = {"-I", "-S", "-c", asset_get(OTTER_CONVERTER).data, NULL};
    AUTO_BUFFER struct buffer input = {0}, printed = {0};
    buffer_printf(&input, "{%.*s\"yaml\":{%.*s}}", BYTES_ARG(request), BYTES_ARG(yaml));
    int status = installation_find("python3", &python.installation, err) < 0
                     ? -1
                     : ask_python(&python, arguments, buffer_view(&input), &printed, err);
    installation_free(&python.installation);
    struct unprivileged_task task = {respell, &printed, privilege_account()};
    buffer_truncate(answer, 0);
    return status < 0 ? -1 : unprivileged_call(&task, MAX_ANSWER, answer, err);
}

/* Python has no YAML of its own, so the converter first says which texts it needs read. */
static int convert(struct bytes request, struct buffer *answer, struct error *err)
{
    AUTO_BUFFER struct buffer yaml = {0};
    if (ask_converter(request, NO_BYTES, answer, err) < 0)
        return -1;
    for (struct bytes rest = scan_get(buffer_view(answer), "yaml"), item;
         scan_next_item(&rest, &item);) {
        AUTO_FREE char *text = scan_dup(item);
        buffer_printf(&yaml, "%s%.*s:", yaml.size ? "," : "", BYTES_ARG(item));
        if (text && yaml_to_json(&yaml, bytes_of(text), err) < 0)
            return error_wrap(err, "the block that starts \"%.*s\"", (int)strcspn(text, "\n"),
                              text);
    }
    return yaml.size ? ask_converter(request, buffer_view(&yaml), answer, err) : 0;
}

static bool is_listed(const char *path, struct bytes list)
{
    for (struct bytes item; scan_next_item(&list, &item);) {
        AUTO_FREE char *listed = scan_dup(item);
        const char *name = !listed ? "" : listed + (starts_with(listed, "./") ? 2 : 0);
        AUTO_FREE char *bare = xstrndup(name, strlen(name) - ends_with(name, "/"));
        if (bare[0] &&
            (path_within(path, bare) || (ends_with(path, "/") && starts_with(bare, path))))
            return true;
    }
    return false;
}

/* The tests and otter's own output hold what students must not see. */
static void narrow_files(struct files *files, struct bytes answer, enum assignment_use use)
{
    struct bytes everyones = scan_get(answer, "files");
    struct bytes graders = use == ASSIGNMENT_GRADE ? scan_get(answer, "grader_files") : NO_BYTES;
    struct strings kept = {0};
    for (size_t i = 0; i < files->others.count; i++) {
        const char *path = files->others.items[i];
        bool secret = path_within(path, "tests") || path_within(path, "dist") ||
                      is_autograder(path) || same(path, CONFIG_FILE);
        if (everyones.data ? is_listed(path, everyones) || is_listed(path, graders) : !secret)
            strings_add(&kept, path);
    }
    strings_free(&files->others);
    files->others = kept;
}

/* For grading, the zip's files take the place of the folder's. Some may be secret, so none is
 * released. */
static int use_zips_files(struct assignment *assignment, int unpacked, struct error *err)
{
    int folder = workspace_open(unpacked, "files", O_RDONLY | O_DIRECTORY, err);
    if (folder < 0)
        return err->number == ENOENT ? 0 : -1;
    close_fd(&assignment->folder);
    assignment->folder = folder;
    files_free(&assignment->files);
    assignment->files = (struct files){0};
    return files_scan(folder, (struct file_limits){0}, &assignment->files, err);
}

static void pass_on_warnings(struct bytes answer, enum assignment_use use)
{
    for (struct bytes rest = scan_get(answer, "warnings"), item; scan_next_item(&rest, &item);) {
        AUTO_FREE char *text = scan_dup(item);
        log_warning(NULL, "%s", text ? text : "");
    }
    AUTO_FREE char *caution = scan_dup(scan_get(answer, "caution"));
    if (caution && use == ASSIGNMENT_RELEASE)
        log_warning(NULL, "%s", caution);
}

/* "hw1" for hw1.ipynb, and for hw1-autograder_2026_03_06.zip. */
static char *master_name(const struct assignment *assignment, const char *notebook, const char *zip)
{
    if (notebook)
        return xstrndup(notebook, strlen(notebook) - strlen(IPYNB));
    const char *end = strstr(zip, "-autograder");
    return end && end > zip ? xstrndup(zip, (size_t)(end - zip)) : xstrdup(assignment->name);
}

int otter_source_read(struct assignment *assignment, enum assignment_use use, struct masters *list,
                      struct error *err)
{
    const char *zip = find_zip(&assignment->files), *file = NULL;
    AUTO_NOTEBOOK struct notebook *notebook = NULL;
    bool alone = zip && assignment->files.notebooks.count == 0;
    if (find_notebook(assignment, &notebook, &file, err) < 0)
        return -1;
    if (!notebook && !alone)
        return 0;
    if (!notebook)
        notebook = notebook_new();

    AUTO_FREE char *name = master_name(assignment, file, zip);
    AUTO_FREE char *spelled = xasprintf("%s" IPYNB, name);
    AUTO_BUFFER struct buffer request = {0}, answer = {0};
    buffer_add_text(&request, "\"name\":");
    scan_quote(&request, bytes_of(spelled));
    buffer_add_char(&request, ',');
    otter_describe(&request, notebook);
    struct master *master = NULL;
    AUTO_CLOSE int unpacked = zip ? unpack(assignment, zip, err) : -1;
    if ((zip && unpacked < 0) ||
        describe_files(&request, zip ? unpacked : assignment->folder, err) < 0 ||
        convert(buffer_view(&request), &answer, err) < 0 ||
        !(master = otter_master(name, notebook, buffer_view(&answer), err)))
        return error_wrap(err, "%s", file ? file : zip);

    *APPEND(list->items, list->count) = master;
    list->origin = ORIGIN_SOURCE;
    assignment->has_source = master->otter->solution != NULL;
    pass_on_warnings(buffer_view(&answer), use);
    if (zip && use == ASSIGNMENT_GRADE && !scan_get(buffer_view(&answer), "files").data &&
        use_zips_files(assignment, unpacked, err) < 0)
        return -1;
    narrow_files(&assignment->files, buffer_view(&answer), use);
    return 1;
}
