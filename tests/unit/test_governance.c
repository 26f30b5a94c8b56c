#include "tests/unit/unit.h"

#include "base/json_view.h"
#include "kernelhost/egress/proxy_request.h"
#include "kernelhost/governance/export.h"
#include "kernelhost/governance/imports.h"
#include "kernelhost/governance/redactor.h"

static struct strings list_of(const char *words)
{
    struct strings list = {0};
    for (struct bytes rest = bytes_of(words), word; bytes_split(&rest, ' ', &word);)
        strings_adopt(&list, bytes_dup(word));
    return list;
}

static void expect_public(const char *addresses, bool expected)
{
    AUTO_STRINGS struct strings list = list_of(addresses);
    for (size_t i = 0; i < list.count; i++) {
        struct in6_addr address;
        assert_true(address_parse(list.items[i], &address));
        if (address_is_public(&address) != expected)
            fail_msg("%s is misjudged", list.items[i]);
    }
}

TEST(special_addresses_are_refused_in_every_form)
{
    expect_public("1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 "
                  "172.32.0.0 223.255.255.255 ::ffff:1.1.1.1 64:ff9b::101:101 2606:4700::1",
                  true);
    expect_public("0.0.0.0 127.0.0.1 127.255.255.254 10.0.0.1 172.16.0.0 172.31.255.255 "
                  "192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 "
                  "255.255.255.255",
                  false);
    expect_public(":: ::1 fe80::1 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 "
                  "::ffff:a9fe:a9fe ::127.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:7f00:1:: "
                  "2001::1 ::ffff:0:7f00:1",
                  false);
}

static bool allows(const char *rules, const char *target)
{
    AUTO_STRINGS struct strings list = list_of(rules);
    struct endpoint endpoint;
    return endpoint_parse(bytes_of(target), &endpoint) && egress_allows_endpoint(&list, &endpoint);
}

TEST(a_rule_opens_its_own_host_and_ports_alone)
{
    assert_true(allows("example.org", "Example.ORG.:443"));
    assert_true(allows("example.org", "example.org:80"));
    assert_false(allows("example.org", "example.org:22"));
    assert_false(allows("example.org:8443", "example.org:443"));
    assert_false(allows("example.org", "www.example.org:443"));
    assert_true(allows("*.example.org", "a.b.example.org:443"));
    assert_false(allows("*.example.org", "example.org:443"));
    assert_false(allows("*.example.org", "badexample.org:443"));
    assert_false(allows("*.example.org", "a.example.org.invalid:443"));
    assert_false(allows("example.org", "example.org:65979")); /* 443 modulo 65536 */
    assert_true(allows("[2001:db8::1]:8", "[2001:0db8:0::1]:8"));
    assert_false(allows("*.0.0.1", "127.0.0.1:80"));
}

TEST(a_private_address_passes_only_when_listed_literally)
{
    AUTO_STRINGS struct strings rules = list_of("db.example.org:5 10.0.0.7:5");
    struct in6_addr listed, other;
    address_parse("::ffff:10.0.0.7", &listed);
    address_parse("10.0.0.8", &other);
    assert_true(egress_allows_address(&rules, &listed, 5));
    assert_false(egress_allows_address(&rules, &listed, 6));
    assert_false(egress_allows_address(&rules, &other, 5));
}

TEST(a_rule_that_is_no_host_is_an_error)
{
    AUTO_STRINGS struct strings rules =
        list_of("* *. https://example.org example.org/ a.*.org example.org: a:0 a:x ::1 [::1 "
                "[a] 10.0.0.0/8 a,b .example.org");
    struct error err;
    for (size_t i = 0; i < rules.count; i++)
        if (egress_check_rule(rules.items[i], &err) == 0)
            fail_msg("%s passed", rules.items[i]);
}

TEST(the_origin_sees_the_checked_host_and_no_proxy_header)
{
    struct endpoint target;
    AUTO_BUFFER struct buffer forward = {0};
    assert_true(proxy_request_parse(BYTES("GET http://example.org?q HTTP/1.1\r\nhost: other\r\n"
                                          "Proxy-Authorization: x\r\nAccept: a\r\n\r\n"),
                                    &target, &forward));
    assert_int_equal(target.port, 80);
    assert_string_equal(forward.data, "GET /?q HTTP/1.1\r\nHost: example.org\r\n"
                                      "Connection: close\r\nAccept: a\r\n\r\n");
    static const char *const BAD[] = {
        "GET / HTTP/1.1",
        "CONNECT example.org HTTP/1.1",
        "GET http://a@b/ HTTP/1.1",
        "GET ftp://a/ HTTP/1.1",
        "GET http:/// HTTP/1.1",
        "CONNECT a:1",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        assert_false(proxy_request_parse(bytes_of(BAD[i]), &target, &forward));
}

TEST(denied_imports_are_seen_in_code_but_not_in_comments_or_strings)
{
    AUTO_STRINGS struct strings modules = list_of("socket os.path");
    static const char *const SEEN[] = {
        "import socket",
        "x = 1; import json as j, socket as s",
        "if x:\n    from socket import *",
        "import json, \\\n  socket.deeper",
        "from os import (sep,\n path)",
        "__import__('socket')",
        "importlib.import_module(\"socket\")",
        "!echo it's\nimport socket",
    };
    static const char *const UNSEEN[] = {
        "import socketserver, os",  "# import socket",         "'''\nimport socket\n'''",
        "print(\"import socket\")", "from json import socket", "import json as socket",
        "from . import socket",     "import json\nsocket = '",
    };
    for (size_t i = 0; i < COUNT_OF(SEEN); i++)
        if (!imports_find(bytes_of(SEEN[i]), &modules))
            fail_msg("missed: %s", SEEN[i]);
    for (size_t i = 0; i < COUNT_OF(UNSEEN); i++)
        if (imports_find(bytes_of(UNSEEN[i]), &modules))
            fail_msg("wrongly refused: %s", UNSEEN[i]);
}

static bool exports(const char *patterns, const char *path)
{
    AUTO(profile_free) struct profile profile = {.exports = list_of(patterns)};
    return export_allows(&profile, path);
}

TEST(only_matching_files_may_be_exported)
{
    assert_true(exports("", "any/thing"));
    assert_true(exports("*.csv *.png", "deep/er/plot.png"));
    assert_false(exports("*.png", "plot.png/data.csv"));
    assert_true(exports("out/*.csv", "out/a.csv"));
    assert_false(exports("out/*.csv", "out/raw/a.csv"));
    assert_true(exports("out/", "out/raw/a.csv"));
    assert_false(exports("out/", "outer/a.csv"));
    assert_false(exports("out/", "out/../key"));
    assert_true(exports("out/**/*.csv", "out/a.csv"));
    assert_true(exports("out/**/*.csv", "out/x/y/a.csv"));
}

static void gather(void *text, struct message *message)
{
    scan_string(text, message_field(message, "text"));
}

static void pass_text(struct redactor *redactor, struct bytes text, struct buffer *heard)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, text);
    AUTO_MESSAGE struct message *stream = message_makef(
        CHANNEL_IOPUB, "stream", "s", NULL, "{\"name\":\"stdout\",\"text\":%s}", quoted.data);
    redactor_pass(redactor, stream, gather, heard);
}

TEST(a_secret_is_redacted_wherever_the_stream_is_cut)
{
    AUTO_STRINGS struct strings secrets = list_of("A=aab-secret B=aab-secret-longer");
    struct bytes text = BYTES("aaab-secret, aab-secret-longer and aab-sec");
    for (size_t i = 0; i <= text.size; i++) {
        for (size_t j = i; j <= text.size; j++) {
            AUTO(redactor_free) struct redactor *redactor = redactor_new(&secrets);
            AUTO_BUFFER struct buffer heard = {0};
            pass_text(redactor, bytes_first(text, i), &heard);
            pass_text(redactor, bytes_after(bytes_first(text, j), i), &heard);
            pass_text(redactor, bytes_after(text, j), &heard);
            assert_string_equal(heard.data, "a[redacted A], [redacted B] and ");
            redactor_flush(redactor, gather, &heard);
            assert_string_equal(heard.data, "a[redacted A], [redacted B] and aab-sec");
        }
    }
}

TEST(a_secret_is_redacted_however_json_spells_it_and_the_rest_is_untouched)
{
    AUTO_STRINGS struct strings secrets = list_of("A=caf\xc3\xa9/key");
    AUTO(redactor_free) struct redactor *redactor = redactor_new(&secrets);
    const struct bytes parts[] = {BYTES("{\"msg_id\":\"1\",\"msg_type\":\"comm_msg\"}"),
                                  BYTES("{}"), BYTES("{}"),
                                  BYTES("{\"a\\\"\": [NaN, \"<caf\\u00e9\\/key>\", \"\\u00e9\"]}"),
                                  BYTES("<caf\xc3\xa9/key>")};
    struct error err;
    AUTO_MESSAGE struct message *message = message_new(CHANNEL_IOPUB, parts, COUNT_OF(parts), &err);
    AUTO_MESSAGE struct message *clean = redactor_message(redactor, message);
    assert_bytes(clean->parts[PART_CONTENT], "{\"a\\\"\": [NaN, \"<[redacted A]>\", \"\\u00e9\"]}");
    assert_bytes(clean->parts[PART_BUFFERS], "<*********>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(special_addresses_are_refused_in_every_form),
        cmocka_unit_test(a_rule_opens_its_own_host_and_ports_alone),
        cmocka_unit_test(a_private_address_passes_only_when_listed_literally),
        cmocka_unit_test(a_rule_that_is_no_host_is_an_error),
        cmocka_unit_test(the_origin_sees_the_checked_host_and_no_proxy_header),
        cmocka_unit_test(denied_imports_are_seen_in_code_but_not_in_comments_or_strings),
        cmocka_unit_test(only_matching_files_may_be_exported),
        cmocka_unit_test(a_secret_is_redacted_wherever_the_stream_is_cut),
        cmocka_unit_test(a_secret_is_redacted_however_json_spells_it_and_the_rest_is_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
