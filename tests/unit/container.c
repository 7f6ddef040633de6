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
		"/system.slice/docker-" OTHER ".scope" POD_SLICES "/cri-containerd-" ID ".scope",
		"/docker/" ID "/machine.slice/libpod-conmon-" OTHER ".scope",
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		assert_non_null(container_id_in(paths[i]));
		assert_memory_equal(container_id_in(paths[i]), ID, CONTAINER_ID_LEN);
	}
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
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_null(container_id_in(paths[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_innermost_container),
		cmocka_unit_test(takes_nothing_else_for_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
