package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const loopback = "127.0.0.1"

// enterFolder makes dir the working directory, and locks it for the life of the process. It waits while another server has the lock.
// From then on all paths are relative, so special characters in the folder's name never have to be escaped in SQLite's URLs.
func enterFolder(dir string) error {
	keepPrivate()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chdir(dir); err != nil {
		return err
	}
	return lockFolder(dir)
}

// readText returns the text of a small file, or "" if there is none.
func readText(name string) (string, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// loadKey returns the folder's key, and makes one if it is missing or was cut short.
func loadKey() (apiKey, error) {
	fresh := rand.Text()
	key, err := readText("key")
	if err != nil {
		return "", err
	}
	if len(key) >= len(fresh) {
		return apiKey(key), nil
	}
	return apiKey(fresh), os.WriteFile("key", []byte(fresh+"\n"), 0o600)
}

// frontendPort returns the port that the last server used if that is free, so that clients' settings stay valid.
// Otherwise it picks a new one, and remembers that.
func frontendPort() (int, error) {
	text, err := readText("port")
	if err != nil {
		return 0, err
	}
	if last, err := strconv.Atoi(text); err == nil && last > 0 {
		// A server that is exiting may release its lock a moment before its port, so try for a second.
		for range 50 {
			if probe(last) == nil {
				return last, nil
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	port, err := freePort(nil)
	if err != nil {
		return 0, err
	}
	return port, os.WriteFile("port", fmt.Appendln(nil, port), 0o600)
}

// freePort picks a free port that is not in except. It stays below the range from which the kernel assigns ports to outgoing
// connections, so that none of those can take the port before the server binds it, or while the server is down.
func freePort(except []int) (port int, err error) {
	for range 100 {
		port = 20000 + mathrand.N(12000)
		if slices.Contains(except, port) {
			continue
		}
		if err = probe(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port on loopback: %w", err)
}

// probe returns nil if the port can be bound on loopback.
func probe(port int) error {
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
