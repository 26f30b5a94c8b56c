#include "kernelhost/egress/forward.h"

#include <arpa/inet.h>

#define FIRST_NAMED_ADDRESS 0x7f4d0001 /* 127.77.0.1 */

int forward_check_rule(const char *rule, struct error *err)
{
    struct endpoint endpoint;
    if (endpoint_parse(bytes_of(rule), &endpoint) && endpoint.port)
        return 0;
    return error_usage(err,
                       "\"%s\" is not one host and its port; write it like db.example.org:5432 or "
                       "[2001:db8::1]:5432",
                       rule);
}

static void choose_address(const struct forwards *earlier, struct forward *forward)
{
    const char *host = forward->target.host;
    if (address_parse(same(host, "localhost") ? "127.0.0.1" : host, &forward->address))
        return;
    size_t first = 0;
    while (first < earlier->count && !same(earlier->items[first].target.host, host))
        first++;
    forward->address =
        address_of_ipv4((struct in_addr){htonl(FIRST_NAMED_ADDRESS + (uint32_t)first)});
    forward->needs_name = first == earlier->count;
}

static bool is_listed(const struct forwards *forwards, const struct forward *forward)
{
    for (size_t i = 0; i < forwards->count; i++)
        if (forwards->items[i].target.port == forward->target.port &&
            IN6_ARE_ADDR_EQUAL(&forwards->items[i].address, &forward->address))
            return true;
    return false;
}

void forwards_list(const struct strings *rules, struct forwards *forwards)
{
    forwards->count = 0;
    for (size_t i = 0; i < MIN(rules->count, MAX_FORWARDS); i++) {
        struct forward forward = {0};
        endpoint_parse(bytes_of(rules->items[i]), &forward.target);
        choose_address(forwards, &forward);
        if (!is_listed(forwards, &forward))
            forwards->items[forwards->count++] = forward;
    }
}
