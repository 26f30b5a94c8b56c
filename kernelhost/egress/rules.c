#include "kernelhost/egress/rules.h"

#include <arpa/inet.h>
#include <ctype.h>

#define IPV4_BITS 96 /* that come before an IPv4 address in its mapped form */

struct network {
    const char *address;
    unsigned bits;
};

/* IANA's special-purpose ranges, and the cloud metadata service that lies outside them. */
static const struct network SPECIAL_IPV4[] = {
    {"0.0.0.0", 8},      {"10.0.0.0", 8},     {"100.64.0.0", 10},    {"127.0.0.0", 8},
    {"169.254.0.0", 16}, {"172.16.0.0", 12},  {"192.0.0.0", 24},     {"192.0.2.0", 24},
    {"192.88.99.0", 24}, {"192.168.0.0", 16}, {"198.18.0.0", 15},    {"198.51.100.0", 24},
    {"203.0.113.0", 24}, {"224.0.0.0", 3},    {"168.63.129.16", 32},
};

/* Within global unicast: protocol assignments such as Teredo, documentation, and 6to4. */
static const struct network SPECIAL_IPV6[] = {
    {"2001::", 23},
    {"2001:db8::", 32},
    {"2002::", 16},
    {"3fff::", 20},
};

static const struct network GLOBAL_UNICAST = {"2000::", 3}, NAT64 = {"64:ff9b::", IPV4_BITS};

struct in6_addr address_of_ipv4(struct in_addr address)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    mapped.s6_addr32[3] = address.s_addr;
    return mapped;
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = address_of_ipv4(ipv4);
    return true;
}

static bool is_within(const struct in6_addr *address, struct network network)
{
    struct in6_addr base;
    address_parse(network.address, &base);
    unsigned bits = network.bits + (IN6_IS_ADDR_V4MAPPED(&base) ? IPV4_BITS : 0);
    for (unsigned bit = 0; bit < bits; bit++)
        if ((address->s6_addr[bit / 8] ^ base.s6_addr[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

static bool is_within_any(const struct in6_addr *address, const struct network *networks,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_within(address, networks[i]))
            return true;
    return false;
}

bool address_is_public(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address) || is_within(address, NAT64)) {
        struct in6_addr ipv4 = address_of_ipv4((struct in_addr){address->s6_addr32[3]});
        return !is_within_any(&ipv4, SPECIAL_IPV4, COUNT_OF(SPECIAL_IPV4));
    }
    return is_within(address, GLOBAL_UNICAST) &&
           !is_within_any(address, SPECIAL_IPV6, COUNT_OF(SPECIAL_IPV6));
}

static bool read_port(struct bytes text, unsigned *port)
{
    *port = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]) || *port > UINT16_MAX)
            return false;
        *port = *port * 10 + (unsigned)(text.data[i] - '0');
    }
    return *port > 0 && *port <= UINT16_MAX;
}

bool endpoint_parse(struct bytes text, struct endpoint *endpoint)
{
    *endpoint = (struct endpoint){0};
    bool bracketed = bytes_start_with(text, "[");
    text = bytes_after(text, bracketed);
    const char *end = text.size ? memchr(text.data, bracketed ? ']' : ':', text.size) : NULL;
    struct bytes host = end ? bytes_first(text, (size_t)(end - text.data)) : text;
    struct bytes rest = bytes_after(text, host.size + bracketed);
    if (rest.size && (*rest.data != ':' || !read_port(bytes_after(rest, 1), &endpoint->port)))
        return false;
    if (host.size && host.data[host.size - 1] == '.')
        host.size--;
    if (!host.size || host.size > HOST_MAX || *host.data == '.')
        return false;
    for (size_t i = 0; i < host.size; i++) {
        unsigned char c = (unsigned char)host.data[i];
        if (!isalnum(c) && c != '.' && c != '-' && c != '_' && c != ':')
            return false;
        endpoint->host[i] = (char)tolower(c);
    }
    struct in6_addr address;
    return !bracketed || (end && inet_pton(AF_INET6, endpoint->host, &address) == 1);
}

static bool parse_rule(const char *rule, struct endpoint *endpoint, bool *is_pattern)
{
    *is_pattern = starts_with(rule, "*.");
    return endpoint_parse(bytes_of(rule + (*is_pattern ? 2 : 0)), endpoint);
}

int egress_check_rule(const char *rule, struct error *err)
{
    struct endpoint endpoint;
    bool is_pattern;
    if (parse_rule(rule, &endpoint, &is_pattern))
        return 0;
    return error_usage(err,
                       "\"%s\" is not a host; write it like example.org, *.example.org, "
                       "example.org:8443 or [2001:db8::1]:443",
                       rule);
}

/* `name` is NULL to ask about an address. */
static bool any_rule_allows(const struct strings *rules, const char *name,
                            const struct in6_addr *address, unsigned port)
{
    for (size_t i = 0; i < rules->count; i++) {
        struct endpoint rule;
        struct in6_addr listed;
        bool is_pattern;
        if (!parse_rule(rules->items[i], &rule, &is_pattern) ||
            (rule.port ? port != rule.port : port != 80 && port != 443))
            continue;
        AUTO_FREE char *suffix = xasprintf(".%s", rule.host);
        if (name && (is_pattern ? ends_with(name, suffix) : same(name, rule.host)))
            return true;
        if (!name && !is_pattern && address_parse(rule.host, &listed) &&
            IN6_ARE_ADDR_EQUAL(&listed, address))
            return true;
    }
    return false;
}

bool egress_allows_endpoint(const struct strings *rules, const struct endpoint *endpoint)
{
    struct in6_addr address;
    const char *name = address_parse(endpoint->host, &address) ? NULL : endpoint->host;
    return any_rule_allows(rules, name, &address, endpoint->port);
}

bool egress_allows_address(const struct strings *rules, const struct in6_addr *address,
                           unsigned port)
{
    return address_is_public(address) || any_rule_allows(rules, NULL, address, port);
}
