#include "kernelhost/profile/installation/packages.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/version.h"

#define HEAD_SIZE (8 * KIB) /* a record's name and version come near its start */

/* Where each package manager leaves its records, beneath a folder of libraries. */
static const struct {
    const char *kind, *pattern, *name_field;
} RECORDS[] = {
    {"pypi", "*.dist-info/METADATA", "Name:"},
    {"pypi", "*.egg-info/PKG-INFO", "Name:"},
    {"pypi", "*.egg-info", "Name:"},
    {"cran", "*/DESCRIPTION", "Package:"},
};

static struct bytes field_of(struct bytes record, const char *field)
{
    for (struct bytes line; bytes_split(&record, '\n', &line);)
        if (bytes_start_with(line, field))
            return bytes_trim(bytes_after(line, strlen(field)));
    return NO_BYTES;
}

/* `found` is keyed by "KIND/NAME". The first of a name is the one that an import finds. */
static void add_package(json_t *found, const char *kind, struct bytes name, struct bytes version)
{
    AUTO_FREE char *spelled = bytes_dup(name);
    for (char *at = spelled; same(kind, "pypi") && *at; at++)
        *at = (char)(strchr("_.", *at) ? '-' : tolower((unsigned char)*at));
    AUTO_FREE char *key = xasprintf("%s/%s", kind, spelled);
    if (name.size && version.size && !json_object_get(found, key))
        json_object_set_new(found, key,
                            json_pack("{ss so so}", "kind", kind, "name",
                                      tree_text(bytes_of(spelled)), "version", tree_text(version)));
}

static void add_library(json_t *found, const char *library)
{
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        AUTO_STRINGS struct strings records = {0};
        paths_matching(library, RECORDS[i].pattern, &records);
        for (size_t j = 0; j < records.count; j++) {
            char head[HEAD_SIZE];
            AUTO_CLOSE int fd = open(records.items[j], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
            ssize_t size = fd < 0 ? -1 : read(fd, head, sizeof head);
            struct bytes record = {head, (size_t)MAX(size, 0)};
            add_package(found, RECORDS[i].kind, field_of(record, RECORDS[i].name_field),
                        field_of(record, "Version:"));
        }
    }
}

/* conda's records, NAME-VERSION-BUILD.json, also cover the C libraries beneath the packages. */
static void add_conda(json_t *found, const char *prefix)
{
    AUTO_STRINGS struct strings records = {0};
    paths_matching(prefix, "conda-meta/*-*-*.json", &records);
    for (size_t i = 0; i < records.count; i++) {
        const char *name = path_name(records.items[i]);
        const char *dash = memrchr(name, '-', (size_t)(strrchr(name, '-') - name));
        add_package(found, "conda", (struct bytes){name, (size_t)(dash - name)},
                    (struct bytes){dash + 1, strlen(dash + 1) - strlen(".json")});
    }
}

static json_t *list_packages(const struct installation *installation, struct hasher *hasher)
{
    AUTO_JSON json_t *found = json_object();
    for (size_t i = 0; i < installation->libraries.count; i++)
        add_library(found, installation->libraries.items[i]);
    if (installation->prefixes.count)
        add_conda(found, installation->prefixes.items[0]);
    AUTO_STRINGS struct strings keys = {0};
    const char *key;
    json_t *package;
    json_object_foreach (found, key, package)
        strings_add(&keys, key);
    strings_sort(&keys);
    json_t *packages = json_array();
    for (size_t i = 0; i < keys.count; i++) {
        package = json_object_get(found, keys.items[i]);
        hasher_add_field(hasher, bytes_of(keys.items[i]));
        hasher_add_field(hasher, bytes_of(tree_string(package, "version", "")));
        json_array_append(packages, package);
    }
    return packages;
}

json_t *inventory_of(const struct installation *installation, struct error *err)
{
    const char *program = installation->program;
    AUTO_CLOSE int fd = open(program, O_RDONLY | O_CLOEXEC);
    struct digest interpreter;
    if (fd < 0 || digest_of_file(fd, &interpreter) < 0) {
        error_system(err, "cannot read %s", program);
        return NULL;
    }
    char real[PATH_MAX] = "";
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    const char *name = path_name(readlink(link, real, sizeof real - 1) > 0 ? real : program);
    struct hasher hasher = {0};
    hasher_add_field(&hasher, bytes_of(interpreter.text));
    json_t *packages = list_packages(installation, &hasher);
    return json_pack("{si ss s{so so ss} so}", "version", INVENTORY_VERSION, "digest",
                     hasher_finish(&hasher).text, "interpreter", "name", tree_text(bytes_of(name)),
                     "path", tree_text(bytes_of(program)), "digest", interpreter.text, "packages",
                     packages);
}

static const char *version_in(const json_t *inventory, const json_t *wanted)
{
    size_t index;
    json_t *package;
    json_array_foreach (json_object_get(inventory, "packages"), index, package)
        if (json_equal(json_object_get(package, "name"), json_object_get(wanted, "name")) &&
            json_equal(json_object_get(package, "kind"), json_object_get(wanted, "kind")))
            return tree_string(package, "version", "");
    return NULL;
}

void inventory_compare(const json_t *before, const json_t *now, struct strings *changes)
{
    const json_t *interpreter = json_object_get(now, "interpreter");
    if (!json_equal(json_object_get(json_object_get(before, "interpreter"), "digest"),
                    json_object_get(interpreter, "digest")))
        strings_addf(changes, "the interpreter %s has changed",
                     tree_string(interpreter, "path", ""));
    size_t index;
    json_t *package;
    json_array_foreach (json_object_get(before, "packages"), index, package) {
        const char *name = tree_string(package, "name", "");
        const char *old = tree_string(package, "version", ""), *current = version_in(now, package);
        if (!current)
            strings_addf(changes, "%s %s was removed", name, old);
        else if (!same(old, current))
            strings_addf(changes, "%s was %s and is %s", name, old, current);
    }
    json_array_foreach (json_object_get(now, "packages"), index, package)
        if (!version_in(before, package))
            strings_addf(changes, "%s %s was added", tree_string(package, "name", ""),
                         tree_string(package, "version", ""));
}

static json_t *component_of(const json_t *package)
{
    const char *name = tree_string(package, "name", "");
    const char *version = tree_string(package, "version", "");
    AUTO_BUFFER struct buffer url = {0};
    buffer_printf(&url, "pkg:%s/%s@", tree_string(package, "kind", ""), name);
    for (const unsigned char *at = (const unsigned char *)version; *at; at++)
        buffer_printf(&url, isalnum(*at) || strchr(".-_~", *at) ? "%c" : "%%%02X", *at);
    return json_pack("{ss ss ss ss ss}", "type", "library", "bom-ref", url.data, "name", name,
                     "version", version, "purl", url.data);
}

static json_t *hashes_of(const json_t *object)
{
    const char *digest = tree_string(object, "digest", DIGEST_PREFIX);
    return json_pack("[{ss ss}]", "alg", "SHA-256", "content", digest + strlen(DIGEST_PREFIX));
}

json_t *inventory_cyclonedx(const json_t *inventory, const char *profile_name)
{
    const json_t *interpreter = json_object_get(inventory, "interpreter");
    json_t *components =
        json_pack("[{ss ss so}]", "type", "application", "name",
                  tree_string(interpreter, "name", ""), "hashes", hashes_of(interpreter));
    size_t index;
    json_t *package;
    json_array_foreach (json_object_get(inventory, "packages"), index, package)
        json_array_append_new(components, component_of(package));
    json_t *tools = json_pack("{s[{ss ss ss}]}", "components", "type", "application", "name",
                              "kernelhost", "version", KERNELHOST_VERSION);
    json_t *subject = json_pack("{ss ss so}", "type", "platform", "name", profile_name, "hashes",
                                hashes_of(inventory));
    return json_pack("{ss ss si s{so so} so}", "bomFormat", "CycloneDX", "specVersion", "1.5",
                     "version", 1, "metadata", "tools", tools, "component", subject, "components",
                     components);
}
