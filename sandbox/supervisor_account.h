/*
 * Started as root, supervisors have a host uid that owns no file, so that a broken one is nobody to
 * the state directory. They reach their own folders through views.
 */
#pragma once

#include "sandbox/jail.h"
#include "sandbox/privilege.h"

/*
 * Reserves one until `*lease` is closed in every process. Without root it is the caller's own, and
 * there is no lease. Ask before sandbox_open.
 */
int supervisor_account_lease(struct account *account, int *lease, struct error *err);

/* Says who will open the meters of this sandbox's jails. */
void supervisor_account_announce(struct sandbox *sandbox, struct account account);

/* Shows one owner's files as that account's. Making it takes a process, so it is worth keeping. */
struct owner_map {
    struct account owner;
    int users; /* a user namespace, or -1 */
};

struct owner_map supervisor_account_map(const struct sandbox *sandbox, struct account owner);

/*
 * Replaces `*folder` by a mount of its own, in which that account acts as the folder's owner and
 * ".." leads nowhere. It stays as it is where that is not needed or Linux cannot do it. `known`
 * may be NULL, and is used if it is for that owner.
 */
void supervisor_account_view(const struct sandbox *sandbox, int *folder,
                             const struct owner_map *known);
