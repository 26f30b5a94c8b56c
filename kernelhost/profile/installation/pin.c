#include "kernelhost/profile/installation/pin.h"

#include "base/digest.h"
#include "base/file.h"
#include "kernelhost/profile/user_folders.h"

#define MAX_INVENTORY_SIZE (16 * MIB)
#define MAX_CHANGES_NAMED 10

static char *remembered_path(const char *digest)
{
    AUTO_FREE char *cache = place_cache();
    return xasprintf("%s/inventories/%s.json", cache, digest + strlen(DIGEST_PREFIX));
}

void pin_remember(const json_t *inventory)
{
    AUTO_FREE char *path = remembered_path(tree_string(inventory, "digest", DIGEST_PREFIX));
    AUTO_FREE char *folder = path_parent(path);
    if (file_exists(AT_FDCWD, path))
        return;
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, inventory);
    struct error ignored; /* without it a drift is still refused, only less well explained */
    if (file_make_folders(AT_FDCWD, folder, 0700, &ignored) == 0)
        file_replace(AT_FDCWD, path, buffer_view(&text), 0600, &ignored);
}

static char *describe_drift(const json_t *pinned, const json_t *now)
{
    AUTO_STRINGS struct strings changes = {0};
    if (json_object_get(pinned, "packages"))
        inventory_compare(pinned, now, &changes);
    if (!changes.count)
        return xasprintf("its digest is now %s, and there is no list of the pinned packages to "
                         "compare",
                         tree_string(now, "digest", ""));
    struct buffer text = {0};
    for (size_t i = 0; i < MIN(changes.count, MAX_CHANGES_NAMED); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", changes.items[i]);
    if (changes.count > MAX_CHANGES_NAMED)
        buffer_printf(&text, " and %zu more", changes.count - MAX_CHANGES_NAMED);
    return buffer_take(&text);
}

int pin_enforce(const char *pin, const struct installation *installation, struct error *err)
{
    if (!pin)
        return 0;
    bool is_digest = digest_valid(pin);
    AUTO_FREE char *path = is_digest ? remembered_path(pin) : xstrdup(pin);
    AUTO_JSON json_t *pinned = tree_load(AT_FDCWD, path, MAX_INVENTORY_SIZE, err);
    if (!is_digest && !pinned)
        return error_as(err, ERROR_USAGE);
    const char *wanted = is_digest ? pin : tree_string(pinned, "digest", "");
    if (!digest_valid(wanted))
        return error_usage(err, "%s is no pin; write one with `kernelhost packages --json`", pin);
    AUTO_JSON json_t *now = inventory_of(installation, err);
    if (!now)
        return -1;
    if (same(wanted, tree_string(now, "digest", ""))) {
        if (is_digest)
            pin_remember(now);
        return 0;
    }
    AUTO_FREE char *drift = describe_drift(pinned, now);
    return error_set(err,
                     "the environment has drifted from its --pin: %s; restore it, or pin it "
                     "afresh with `kernelhost packages`",
                     drift);
}
