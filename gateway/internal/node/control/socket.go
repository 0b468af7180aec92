// Package control lets commands reach a running gateway, through a Unix socket
// in its data folder that only its user and group can open.
package control

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

const (
	socketName = "control.sock"
	maxPath    = 100 // a little under every system's limit for a socket
)

// withAddress calls use with a path to the socket that is short enough to bind or dial.
func withAddress(dir string, use func(path string) error) error {
	path := filepath.Join(dir, socketName)
	if len(path) <= maxPath {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		sum := sha256.Sum256([]byte(dir))
		return use(filepath.Join(os.TempDir(), fmt.Sprintf("tidemark-%x.sock", sum[:8])))
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName))
}

// Listen replaces any stale socket, so the caller must hold the folder's lock.
func Listen(dir string) (listener *net.UnixListener, err error) {
	err = withAddress(dir, func(path string) error {
		_ = os.Remove(path) // there is none after a clean stop
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false) // the path may go through a descriptor that is closed by then
		if err := os.Chmod(path, 0o660); err != nil {
			listener.Close()
			return err
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("make the control socket in %s: %w", dir, err)
	}
	return listener, nil
}

// Remove deletes the socket after its listener has closed.
func Remove(dir string) { _ = withAddress(dir, os.Remove) } // a stale one does no harm

// ErrNotRunning means that no gateway listens in the folder.
var ErrNotRunning = errors.New("the gateway is not running")

func dial(ctx context.Context, dir string) (conn net.Conn, err error) {
	err = withAddress(dir, func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, ErrNotRunning
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("this user may not open the gateway's folder %s; use sudo, or join its group", dir)
	}
	return conn, err
}
