//go:build system && linux

package system

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// These tell the second run of the test binary what the first has prepared.
const (
	rootfsVariable   = "TIDEMARK_SYSTEM_ROOTFS"
	packagesVariable = "TIDEMARK_SYSTEM_PACKAGES"
)

const oldVersion, newVersion = "1.0.0", "1.0.1"

// TestMain runs the tests in a network namespace of their own, which the
// containers share: every port is free there, and nothing else is in reach.
func TestMain(m *testing.M) {
	if os.Getenv(rootfsVariable) != "" {
		os.Exit(m.Run())
	}
	if err := prepareAndRerun(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func prepareAndRerun() error {
	if os.Geteuid() != 0 {
		return errors.New("the system tests start a container; run `make system` as root")
	}
	rootfs, err := script("rootfs.sh", "")
	if err != nil {
		return err
	}
	packages, err := os.MkdirTemp("", "tidemark-packages-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(packages)
	for _, version := range []string{oldVersion, newVersion} {
		if err := buildPackage(packages, version); err != nil {
			return err
		}
	}
	rerun := exec.Command("unshare", append([]string{"--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)...)
	rerun.Env = append(os.Environ(), rootfsVariable+"="+rootfs, packagesVariable+"="+packages)
	rerun.Stdout, rerun.Stderr = os.Stdout, os.Stderr
	return rerun.Run()
}

func buildPackage(folder, version string) error {
	binary := filepath.Join(folder, "tidemark")
	if _, err := script("build.sh", version, binary); err != nil {
		return err
	}
	arch := cmp.Or(map[string]string{"arm": "armhf"}[runtime.GOARCH], runtime.GOARCH)
	_, err := script("package.sh", version, binary, arch, version, filepath.Join(folder, version+".deb"))
	return errors.Join(err, os.Remove(binary))
}

func script(name, version string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join("..", "..", "scripts", name), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "VERSION="+version), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
