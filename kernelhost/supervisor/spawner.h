/*
 * Where supervisors come from. The spawner is this program executed anew, so it has an address
 * layout of its own and none of its starter's memory. It gives up root at once, and then forks for
 * each session_config_send on its socket. Only the fork reads that configuration, and it confines
 * itself before it reads anything else.
 *
 *     kh-spawner UID GID [once]       with `once`, it is itself the one supervisor
 */
#pragma once

#define SPAWNER_NAME "kh-spawner"
#define SPAWNER_SOCKET 3

int spawner_main(int argc, char **argv);
