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

// enterFolder waits until no other server uses dir, and makes it the working directory,
// which keeps its name out of SQLite's URLs. The lock lasts as long as the process.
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

// readNote returns the text of a small file, or "" if there is none.
func readNote(name string) (string, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// loadKey returns the folder's key, and makes one if it is missing or was cut short.
func loadKey() (apiKey, error) {
	fresh := rand.Text()
	key, err := readNote("key")
	if err != nil || len(key) >= len(fresh) {
		return apiKey(key), err
	}
	return apiKey(fresh), os.WriteFile("key", []byte(fresh+"\n"), 0o600)
}

// frontendPort returns the last port if it is free, so that clients' settings stay valid.
func frontendPort() (int, error) {
	note, err := readNote("port")
	if err != nil {
		return 0, err
	}
	if last, err := strconv.Atoi(note); err == nil && last > 0 {
		// A dying predecessor may release its lock a moment before its port.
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

// freePort picks below the ports that the kernel hands out, so that no outgoing connection
// takes this one before the server binds it, or while the server is down.
func freePort(except []int) (port int, err error) {
	for range 100 {
		if port = 20000 + mathrand.N(12000); slices.Contains(except, port) {
			continue
		}
		if err = probe(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port on loopback: %w", err)
}

func probe(port int) error {
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
