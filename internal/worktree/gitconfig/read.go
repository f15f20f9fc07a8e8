package gitconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
)

const (
	maxCached    = 1024
	maxFileBytes = 1 << 20
)

// User is the git configuration of a user's checkout. Only its Settings may reach a sandbox or be stored.
type User struct {
	Settings Settings
	// Drivers has the filter drivers other than LFS, by name. Callers must not change it.
	Drivers map[string]Driver
	// LFSDir is the folder of the checkout's LFS store, and LFSURL its lfs.url.
	LFSDir, LFSURL string
}

// Driver holds the commands that a git filter runs when a file is committed. At least one is set.
type Driver struct{ Clean, Process string }

type cached struct {
	user User
	// files are those that user was read from, and stamp is their state just before that read.
	files []string
	stamp string
}

var cache = struct {
	sync.Mutex
	entries map[string]cached
}{entries: map[string]cached{}}

// Read returns the configuration of the repo at checkout. If that is "", it returns the global settings, with no
// drivers. It runs git only if one of the files involved has changed since the last call.
func Read(ctx context.Context, checkout string) (User, error) {
	key := strings.Join([]string{checkout, os.Getenv("HOME"), os.Getenv("XDG_CONFIG_HOME"), os.Getenv("GIT_CONFIG_GLOBAL")}, "\x00")
	cache.Lock()
	entry, found := cache.entries[key]
	cache.Unlock()
	if !found {
		var err error
		if _, entry.files, err = read(ctx, checkout); err != nil {
			return User{}, err
		}
	}
	// The stamp is taken before the read, so that a change during the read is noticed by the next call.
	now := stamp(ctx, entry.files)
	if now == entry.stamp {
		return entry.user, nil
	}
	user, files, err := read(ctx, checkout)
	if err != nil {
		return User{}, err
	}
	if !slices.Equal(files, entry.files) {
		now = "" // The stamp does not cover the new list of files, so the next call must read again.
	}
	cache.Lock()
	defer cache.Unlock()
	if len(cache.entries) >= maxCached {
		clear(cache.entries)
	}
	cache.entries[key] = cached{user, files, now}
	return user, nil
}

// stamp returns a value that changes when any of the files does. It follows symlinks, since many people link their dotfiles.
func stamp(ctx context.Context, files []string) string {
	var paths []string
	for _, file := range files {
		info, err := os.Stat(file)
		isFile := err == nil && info.Mode().IsRegular()
		if !isFile {
			continue
		}
		// If this fails, the stamp differs and the files are read again, which is safe.
		target, _ := filepath.EvalSymlinks(file)
		paths = append(paths, target)
	}
	return disk.Stamp(ctx, paths...)
}

// read returns the configuration, and the files that it depends on, whether they exist or not.
func read(ctx context.Context, checkout string) (User, []string, error) {
	// If there is no home folder, there are no files in it to read either.
	home, _ := os.UserHomeDir()
	xdg := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	dir := cmp.Or(checkout, "/")
	resolve := func(from, path string) string {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			return filepath.Join(home, rest)
		}
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(from, path)
	}

	repo := git.User(dir)
	listing, err := repo.Records(ctx, "config", "--list", "-z", "--show-origin")
	if err != nil {
		return User{}, nil, fmt.Errorf("read the git configuration: %w", err)
	}
	files := []string{filepath.Join(home, ".gitconfig"), filepath.Join(xdg, "config"), os.Getenv("GIT_CONFIG_GLOBAL")}
	config := map[string]string{"core.excludesfile": filepath.Join(xdg, "ignore"), "core.attributesfile": filepath.Join(xdg, "attributes")}
	for i := 0; i+1 < len(listing); i += 2 {
		key, value, hasValue := strings.Cut(listing[i+1], "\n")
		if !hasValue {
			value = "true"
		}
		if key == "core.hookspath" && listing[i] == "command line:" {
			continue // This is how package git turns the hooks off for its own commands.
		}
		config[key] = value
		origin, inFile := strings.CutPrefix(listing[i], "file:")
		if !inFile {
			continue
		}
		origin = resolve(dir, origin)
		files = append(files, origin)
		if strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path") {
			files = append(files, resolve(filepath.Dir(origin), value))
		}
	}

	var user User
	var exclude, attributes, hooksDir string
	if checkout != "" {
		common, err := repo.Output(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
		if err != nil {
			return User{}, nil, fmt.Errorf("find the git folder of %s: %w", checkout, err)
		}
		exclude = filepath.Join(common, "info", "exclude")
		attributes = filepath.Join(common, "info", "attributes")
		hooksDir = resolve(dir, cmp.Or(config["core.hookspath"], filepath.Join(common, "hooks")))
		user.Drivers = drivers(config)
		user.LFSDir = resolve(common, cmp.Or(config["lfs.storage"], "lfs"))
		user.LFSURL = config["lfs.url"]
	}
	globalIgnore := resolve(dir, config["core.excludesfile"])
	globalAttributes := resolve(dir, config["core.attributesfile"])
	user.Settings = Settings{
		Ignore:            rules(globalIgnore) + rules(exclude),
		Attributes:        rules(attributes),
		GlobalAttributes:  rules(globalAttributes),
		NormalizeLineEnds: slices.Contains([]string{"input", "true", "yes", "on", "1"}, strings.ToLower(config["core.autocrlf"])),
		Filters:           strings.Join(slices.Sorted(maps.Keys(user.Drivers)), "\n"),
	}
	if hooksDir != "" {
		files = append(files, user.Settings.noteHooks(checkout, hooksDir, config["core.hookspath"] != "")...)
	}
	files = append(files, globalIgnore, globalAttributes, exclude, attributes)
	slices.Sort(files)
	return user, slices.Compact(files), nil
}

// drivers returns the filter drivers in a git configuration, other than LFS.
func drivers(config map[string]string) map[string]Driver {
	found := map[string]Driver{}
	for key := range config {
		rest, isFilter := strings.CutPrefix(key, "filter.")
		dot := strings.LastIndex(rest, ".")
		if !isFilter || dot < 0 {
			continue
		}
		name := rest[:dot]
		driver := Driver{Clean: config["filter."+name+".clean"], Process: config["filter."+name+".process"]}
		if name != "lfs" && driver != (Driver{}) {
			found[name] = driver
		}
	}
	return found
}

// rules returns the lines of an ignore or attributes file, without comments. Like git, it treats a file that cannot be read
// as empty.
func rules(path string) string {
	var content, kept strings.Builder
	if _, err := disk.CopyPlain(&content, os.OpenFile, path, maxFileBytes); err != nil {
		return ""
	}
	for line := range strings.Lines(strings.TrimPrefix(content.String(), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if line != "" && !strings.HasPrefix(line, "#") {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

// plainPath matches a path that needs no quoting in git's config.
var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// noteHooks records where a checkout's hooks are, and returns the files on which that depends.
// configured says that core.hooksPath names hooksDir.
func (s *Settings) noteHooks(checkout, hooksDir string, configured bool) (files []string) {
	inside, err := filepath.Rel(checkout, hooksDir)
	inside = filepath.ToSlash(inside)
	if err == nil && filepath.IsLocal(inside) && plainPath.MatchString(inside) && !strings.HasPrefix(inside+"/", ".git/") && configured {
		s.HooksPath = inside
		return nil
	}

	var present []string
	for _, name := range []string{"pre-commit", "commit-msg"} {
		file := filepath.Join(hooksDir, name)
		files = append(files, file)
		if _, err := os.Stat(file); err == nil {
			present = append(present, name)
		}
	}
	s.OutsideHooks = strings.Join(present, " and ")
	return files
}
