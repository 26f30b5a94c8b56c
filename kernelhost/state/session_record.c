#include "kernelhost/state/session_record.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/session/journal.h"
#include "sandbox/workspace.h"

#define RECORD_VERSION 1
#define MAX_NAME 128
#define MAX_FILE MIB
#define OWNER_LINK "owner"
#define DELETED_FILE "deleted"
#define NO_TENANT "?" /* which no token can have */

struct record record_for(const struct profile *profile, struct uuid id)
{
    struct record record = {
        .id = id,
        .profile = xstrdup(profile->name),
        .limits = limits_of(profile),
        .notes = json_object(),
    };
    for (size_t i = 0; i < profile->dataset_count; i++)
        strings_add(&record.datasets, profile->datasets[i].name);
    return record;
}

uint64_t record_dataset_bits(const struct record *record, const struct profile *profile)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (strings_contain(&record->datasets, profile->datasets[i].name))
            bits |= UINT64_C(1) << i;
    return bits;
}

bool name_allowed(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (size && name[size] && strchr("._:-", name[size])))
        size++;
    return size > 0 && size <= MAX_NAME && name[size] == '\0';
}

json_t *names_describe(const struct strings *names)
{
    json_t *array = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(array, tree_text(bytes_of(names->items[i])));
    return array;
}

bool names_read(struct strings *names, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *name = json_string_value(json_array_get(array, i));
        if (!name)
            return false;
        strings_add(names, name);
    }
    return json_is_array(array);
}

static char *path_of(const char *id, const char *name)
{
    return xasprintf("%s/%s", id, name);
}

static char *owner_of(const struct record *record)
{
    return xasprintf("%s/%s", record->tenant, record->name);
}

struct record_text record_spell(const struct record *record)
{
    const struct lasting_usage *usage = &record->usage;
    AUTO_JSON json_t *stored = json_pack(
        "{si ss ss ss so so sf sO sO* sO* s{sf sI sI}}", "version", RECORD_VERSION, "name",
        record->name, "tenant", record->tenant, "profile", record->profile, "datasets",
        names_describe(&record->datasets), "limits", limits_describe(&record->limits), "created",
        record->created, "notes", record->notes, "metadata", record->metadata, "env", record->env,
        "usage", "cpu_seconds", usage->cpu_seconds, "disk", (json_int_t)usage->disk, "stored",
        (json_int_t)usage->stored);
    struct record_text text = {record->id, owner_of(record)};
    tree_dump(&text.json, stored);
    return text;
}

void record_text_free(struct record_text *text)
{
    free_pointer(&text->owner);
    buffer_free(&text->json);
}

/* The owner comes second, or a crash in between would leave what looks like a lost record. */
int record_store(int sessions, const struct record_text *text, struct error *err)
{
    AUTO_CLOSE int folder = openat(sessions, text->id.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || file_replace(folder, RECORD_FILE, buffer_view(&text->json), 0600, err) < 0 ||
        (symlinkat(text->owner, folder, OWNER_LINK) == 0 ? fsync(sessions) < 0 : errno != EEXIST))
        return error_system(err, "cannot write the session's record");
    return 0;
}

void record_note_owner(int sessions, const struct record *record)
{
    AUTO_FREE char *path = path_of(record->id.text, OWNER_LINK);
    AUTO_FREE char *owner = owner_of(record);
    if (symlinkat(owner, sessions, path) < 0)
        return; /* it is there already, or the next start will try again */
}

int record_mark_unfinished(int sessions, const char *id, bool unfinished, struct error *err)
{
    AUTO_FREE char *mark = xasprintf("%s/" DELETED_FILE, id);
    AUTO_CLOSE int made = unfinished ? openat(sessions, mark, O_CREAT | O_CLOEXEC, 0600) : -1;
    if (unfinished ? made < 0 : unlinkat(sessions, mark, 0) < 0)
        return error_system(err, "cannot make the session's folder");
    return 0;
}

int record_mark_deleted(int sessions, const char *id, struct error *err)
{
    AUTO_CLOSE int folder = openat(sessions, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        return 0;
    if (folder < 0 ||
        (renameat(folder, RECORD_FILE, folder, DELETED_FILE) < 0 && errno != ENOENT) ||
        fsync(folder) < 0)
        return error_system(err, "cannot delete the session's record");
    return 0;
}

static int unpack(json_t *stored, struct record *record, struct error *err)
{
    const char *name, *tenant, *profile;
    json_t *datasets, *limits, *notes, *metadata = NULL, *env = NULL;
    json_int_t disk = 0, kept = 0;
    int version;
    if (json_unpack(stored, "{si ss ss ss so so sF so s?o s?o s?{sF sI sI}}", "version", &version,
                    "name", &name, "tenant", &tenant, "profile", &profile, "datasets", &datasets,
                    "limits", &limits, "created", &record->created, "notes", &notes, "metadata",
                    &metadata, "env", &env, "usage", "cpu_seconds", &record->usage.cpu_seconds,
                    "disk", &disk, "stored", &kept) < 0 ||
        version != RECORD_VERSION || !json_is_object(notes) ||
        !names_read(&record->datasets, datasets) || limits_lower(&record->limits, limits, err) < 0)
        return error_set(err, "%s/" RECORD_FILE " is damaged or from another version",
                         record->id.text);
    record->name = xstrdup(name);
    record->tenant = xstrdup(tenant);
    record->profile = xstrdup(profile);
    record->notes = json_incref(notes);
    record->metadata = json_incref(metadata);
    record->env = json_incref(env);
    record->usage.disk = (uint64_t)disk;
    record->usage.stored = (uint64_t)kept;
    return 0;
}

static struct record salvage(int sessions, struct uuid id, const struct error *damage)
{
    AUTO_FREE char *path = path_of(id.text, OWNER_LINK);
    char owner[2 * (MAX_NAME + 1)] = "";
    struct stat status = {0};
    char *slash =
        readlinkat(sessions, path, owner, sizeof owner - 1) > 0 ? strchr(owner, '/') : NULL;
    if (slash)
        *slash = '\0';
    bool known = slash && name_allowed(owner) && name_allowed(slash + 1);
    fstatat(sessions, known ? path : id.text, &status, AT_SYMLINK_NOFOLLOW);
    return (struct record){
        .id = id,
        .name = xstrdup(known ? slash + 1 : id.text),
        .tenant = xstrdup(known ? owner : NO_TENANT),
        .profile = xstrdup(""),
        .created = (double)status.st_mtime,
        .notes = json_object(),
        .damage = xstrdup(damage->text),
    };
}

struct record record_read(int sessions, const char *id)
{
    struct uuid own = {0};
    snprintf(own.text, sizeof own.text, "%s", id);
    struct record record = {own};
    struct error err;
    AUTO_FREE char *path = path_of(id, RECORD_FILE);
    AUTO_JSON json_t *stored = tree_load(sessions, path, MAX_FILE, &err);
    if (stored && unpack(stored, &record, &err) == 0)
        return record;
    record_free(&record);
    return salvage(sessions, own, &err);
}

static bool find_cell(void *found, struct message *message, UNUSED uint64_t offset)
{
    bool is_routine =
        bytes_start_with(message->type, "kernel_") || message_is(message, JOURNAL_WRITER);
    return !(*(bool *)found = !is_routine);
}

static bool find_file(void *found, UNUSED const char *path, const struct stat *status)
{
    return !(*(bool *)found = !S_ISDIR(status->st_mode));
}

static bool has_entry(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

bool record_folder_is_waste(int sessions, const char *id)
{
    AUTO_CLOSE int folder = openat(sessions, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || has_entry(folder, RECORD_FILE))
        return false;
    if (file_exists(folder, DELETED_FILE))
        return true;
    struct error err;
    bool used = has_entry(folder, OWNER_LINK);
    if (!used && has_entry(folder, SESSION_JOURNAL)) {
        AUTO_CLOSE int journal = openat(folder, SESSION_JOURNAL, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (journal < 0 || journal_read(journal, 0, find_cell, &used, &err) < 0)
            return false;
    }
    if (!used && has_entry(folder, SESSION_WORKSPACE)) {
        AUTO_CLOSE int workspace =
            workspace_open(folder, SESSION_WORKSPACE, O_RDONLY | O_DIRECTORY, &err);
        if (workspace < 0 || workspace_walk(workspace, find_file, &used, &err) < 0)
            return false;
    }
    return !used;
}

void record_mark_used(int sessions, const char *id)
{
    AUTO_FREE char *path = path_of(id, RECORD_FILE);
    utimensat(sessions, path, NULL, 0);
}

static double changed_at(int sessions, const struct record *record, const char *name)
{
    AUTO_FREE char *path = path_of(record->id.text, name);
    struct stat status;
    if (fstatat(sessions, path, &status, 0) < 0)
        return record->created;
    return (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
}

double record_last_used(int sessions, const struct record *record)
{
    double noted = changed_at(sessions, record, RECORD_FILE);
    double ran = changed_at(sessions, record, SESSION_JOURNAL);
    return MAX(noted, ran);
}

static json_t *describe_usage(const struct lasting_usage *lasting, const json_t *live)
{
    json_t *usage = json_pack("{sI sI}", "disk", (json_int_t)lasting->disk, "stored",
                              (json_int_t)lasting->stored);
    double cpu = lasting->cpu_seconds + json_number_value(json_object_get(live, "cpu_seconds"));
    json_object_update(usage, (json_t *)live);
    json_object_set_new(usage, "cpu_seconds", json_real(cpu));
    return usage;
}

json_t *record_describe(const struct record *record, const json_t *live, const char *status)
{
    json_t *best_effort = json_object_get(live, "best_effort");
    return json_pack("{ss ss ss ss so so so so ss sO*}", "name", record->name, "kernel_id",
                     record->id.text, "status", tree_string(live, "state", status), "profile",
                     record->profile, "limits", limits_describe(&record->limits), "best_effort",
                     best_effort ? json_incref(best_effort) : json_array(), "usage",
                     describe_usage(&record->usage, json_object_get(live, "usage")), "datasets",
                     names_describe(&record->datasets), "created",
                     timestamp_of(record->created).text, "metadata", record->metadata);
}

void record_free(struct record *record)
{
    free(record->name);
    free(record->tenant);
    free(record->profile);
    strings_free(&record->datasets);
    json_decref(record->notes);
    json_decref(record->metadata);
    json_decref(record->env);
    free(record->damage);
    *record = (struct record){0};
}
