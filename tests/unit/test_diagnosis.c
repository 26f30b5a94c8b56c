#include "kernelhost/check/diagnosis.h"
#include "tests/unit/unit.h"

static void expect_fix(struct machine machine, const char *piece)
{
    AUTO(diagnosis_free) struct diagnosis diagnosis = {0};
    struct error failure = {ERROR_MACHINE, EPERM, "refused" SANDBOX_ADVICE};
    if (!*machine.release)
        memcpy(machine.release, "6.8.0", sizeof "6.8.0");
    diagnose_failure(&diagnosis, &machine, &failure);
    assert_string_equal(diagnosis.findings[0].detail, "refused");
    assert_contains(diagnosis.findings[0].fix, piece);
    assert_null(strstr(diagnosis.findings[0].fix, "\n["));
}

static void expect_limit(struct machine machine, struct sandbox_facts facts, const char *topic,
                         const char *piece)
{
    AUTO(diagnosis_free) struct diagnosis diagnosis = {0};
    diagnose_working(&diagnosis, &machine, facts);
    for (size_t i = 0; i < diagnosis.count; i++) {
        if (!same(diagnosis.findings[i].topic, topic))
            continue;
        assert_int_equal(diagnosis.findings[i].status, FINDING_LIMITED);
        assert_contains(diagnosis.findings[i].fix, piece);
        return;
    }
    fail_msg("nothing was said about %s", topic);
}

TEST(ubuntu_gets_an_apparmor_profile_for_this_very_program)
{
    expect_fix((struct machine){.apparmor_restricts = true, .program = "/opt/bin/kernelhost"},
               "profile kernelhost \"/opt/bin/kernelhost\" flags=(unconfined) {\n  userns,\n}");
}

TEST(docker_on_ubuntu_is_told_about_docker_first)
{
    expect_fix(
        (struct machine){.apparmor_restricts = true, .in_container = true, .under_seccomp = true},
        "systempaths=unconfined");
}

TEST(each_other_obstacle_has_its_own_fix)
{
    expect_fix((struct machine){.release = "5.4.0-42"}, "Linux 5.14");
    expect_fix((struct machine){.namespaces_disabled = true}, "max_user_namespaces");
    expect_fix((struct machine){.namespaces_reserved = true}, "unprivileged_userns_clone=1");
    expect_fix((struct machine){.under_seccomp = true}, "RestrictNamespaces");
    expect_fix((struct machine){.proc_is_masked = true}, "ProtectKernelTunables");
    expect_fix((struct machine){.apparmor_restricts = true, .is_root = true}, "CONFIG_USER_NS");
}

TEST(missing_cgroups_get_the_fix_for_where_kernelhost_runs)
{
    struct sandbox_facts first = {.cgroup_version = 1}, second = {.cgroup_version = 2};
    struct sandbox_facts no_cpu = {.cgroup_version = 2, .cgroups = QUOTA_MEMORY | QUOTA_PIDS};
    expect_limit((struct machine){.has_systemd = true}, no_cpu, "cpus", "Delegate=cpu memory pids");
    expect_limit((struct machine){.has_systemd = true}, first, "memory", "unified_cgroup");
    expect_limit((struct machine){.in_container = true}, second, "memory", "writable-cgroups");
    expect_limit((struct machine){0}, second, "memory", "--cgroup DIR");
}

TEST(a_piped_core_handler_and_a_missing_landlock_are_pointed_out)
{
    struct machine machine = {.core_pattern = "|/usr/share/apport/apport"};
    expect_limit(machine, (struct sandbox_facts){0}, "cores", "kernel.core_pattern=core");
    expect_limit(machine, (struct sandbox_facts){0}, "landlock", "lsm=");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ubuntu_gets_an_apparmor_profile_for_this_very_program),
        cmocka_unit_test(docker_on_ubuntu_is_told_about_docker_first),
        cmocka_unit_test(each_other_obstacle_has_its_own_fix),
        cmocka_unit_test(missing_cgroups_get_the_fix_for_where_kernelhost_runs),
        cmocka_unit_test(a_piped_core_handler_and_a_missing_landlock_are_pointed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
