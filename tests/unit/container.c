// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The cgroups that container runtimes make. */
#include "owner/cgroups.h"

#include "macros.h"
#include "unit.h"

#define SHORT	   "4f797c539e6c745de61a93ca3ff892358ecbcaccd8414d5db545c3842814297"
#define ID	   SHORT "0"
#define OTHER	   SHORT "f"
#define POD	   "/kubepods/burstable/pod7e44ee88-1e65-4a16-8cdf-9a90c819180e"
#define POD_SLICE  "kubepods-besteffort-pod7e44ee88_1e65_4a16_8cdf_9a90c819180e.slice"
#define POD_SLICES "/kubepods.slice/kubepods-besteffort.slice/" POD_SLICE
#define ROOTLESS   "/user.slice/user-1000.slice/user@1000.service/user.slice"

static void finds_the_innermost_container(void **state)
{
	static const char *const paths[] = {
		"/docker/" ID,
		"/system.slice/docker-" ID ".scope",
		"/system.slice/docker-" ID ".scope/system.slice/nginx.service",
		ROOTLESS "/docker-" ID ".scope",
		"/default/" ID,
		"/system.slice/nerdctl-" ID ".scope",
		POD "/" ID,
		POD "/crio-" ID,
		POD_SLICES "/cri-containerd-" ID ".scope",
		POD_SLICES "/crio-" ID ".scope/container",
		"/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID,
		"/machine.slice/libpod-" ID ".scope",
		"/libpod_parent/libpod-" ID,
		"/libpod_parent/" OTHER "/libpod-" ID,
		ROOTLESS "/libpod-" ID ".scope/container",
		"/system.slice/web.service/libpod-payload-" ID,
		"/docker/" OTHER "/docker/" ID,
		"/lxc.payload.outer/system.slice/docker-" ID ".scope",
		"/system.slice/docker-" OTHER ".scope" POD_SLICES "/cri-containerd-" ID ".scope",
		"/docker/" ID "/machine.slice/libpod-conmon-" OTHER ".scope",
	};
	char room[CONTAINER_ID_LEN + 1];

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_string_equal(container_in(paths[i], room) ?: paths[i], ID);
}

static void finds_names(void **state)
{
	static const char *const cases[][2] = {
		{ "/lxc.payload.web", "web" },
		{ "/lxc.payload.shop_web-1/system.slice/nginx.service", "shop_web-1" },
		{ "/lxc.payload/web/init.scope", "web" },
		{ "/lxc/101/ns/system.slice/nginx.service", "101" },
		{ "/docker/" ID "/lxc.payload.inner", "inner" },
		{ "/machine.slice/systemd-nspawn@web.service/payload", "web" },
		{ "/machine.slice/machine-my\\x2dweb.scope/payload/init.scope", "my-web" },
		{ "/machine.slice/web.scope/payload", "web" },
		{ "/lxc.payload.a \"\033", "a___" },
		{ "/lxc.payload." ID "more", ID },
	};
	char room[CONTAINER_ID_LEN + 1];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(container_in(cases[i][0], room) ?: cases[i][0], cases[i][1]);
}

static void takes_nothing_else_for_one(void **state)
{
	static const char *const paths[] = {
		"",
		"/",
		"/system.slice/docker.service",
		"/docker/" SHORT,
		"/docker/" ID "0",
		"/docker/" SHORT "g",
		POD,
		POD "/crio-conmon-" ID,
		POD_SLICES "/crio-conmon-" ID ".scope",
		"/machine.slice/libpod-conmon-" ID ".scope",
		"/machine.slice/machine-libpod_pod_" ID ".slice",
		"/libpod_parent/" ID "/conmon",
		"/system.slice/" ID ".service", /* Podman's health check, which runs outside */
		"/system.slice/run-docker-netns-" ID ".mount",
		"/lxc.monitor.web",
		"/lxc.payload.",
		"/lxc",
		"/machine.slice/systemd-nspawn@web.service/supervisor",
		"/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/emulator",
	};
	char room[CONTAINER_ID_LEN + 1];

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_null(container_in(paths[i], room));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_innermost_container),
		cmocka_unit_test(finds_names),
		cmocka_unit_test(takes_nothing_else_for_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
