package policy

import (
	"path"
	"slices"
	"strings"
)

// call is one simple command while it is being read.
type call struct {
	*shell
	part *part
	// stdin is the command's here-document, if it has one.
	stdin string
}

// run notes what the command does, looking through its wrappers.
func (c call) run(words []string) {
	if len(words) == 0 {
		return
	}
	c.part.forms = append(c.part.forms, words)
	name, rest := path.Base(words[0]), words[1:]
	if strings.HasPrefix(name, "python") || strings.HasPrefix(name, "pip3") {
		name = strings.TrimRight(name, "0123456789.")
	}
	if w, ok := wrappers[name]; ok {
		c.unwrap(w, rest)
		return
	}
	if name != "echo" && name != "printf" {
		for _, word := range rest {
			if !strings.ContainsAny(word, " \n") {
				c.part.read(word)
			}
		}
	}
	switch name {
	case "cd", "pushd":
		c.changeDir(firstOr(parseArguments(rest, "", true).operands, c.ctx.home()))
	case "popd":
		c.dir = unknown
	case "eval":
		c.nest(func() { c.dir = c.script(strings.Join(rest, " ")) })
	case "sh", "bash", "dash", "zsh", "ksh", "ash":
		c.inlineShell(rest)
	case "trap":
		if operands := parseArguments(rest, "", true).operands; len(operands) > 1 {
			c.nest(func() { c.script(operands[0]) })
		}
	case "python":
		if args := parseArguments(rest, "-W -X -c", true); args.has("-m") {
			c.nest(func() { c.run(args.operands) })
		}
	case "find":
		c.find(rest)
	case "xargs":
		c.xargs(rest)
	case "git":
		c.git(rest)
	case "gh", "glab":
		c.forge(name, rest)
	default:
		c.useFiles(fileUses[name], rest)
		c.part.add(programClasses[name])
		c.managePackages(name, rest)
	}
}

func (c call) changeDir(name string) {
	if c.dir = resolve(c.dir, name); name == "-" || len(c.dir) > maxPathBytes {
		c.dir = unknown
	}
}

// in returns the call as a process of its own, which has moved through dirs.
func (c call) in(dirs ...string) call {
	sub := *c.shell
	c.shell = &sub
	for _, dir := range dirs {
		c.changeDir(dir)
	}
	return c
}

func (c call) writes(names ...string) {
	for _, name := range names {
		if name != "-" && name != "" {
			c.part.write(c.ctx.locate(c.dir, name))
		}
	}
}

func (c call) unwrap(w wrapper, words []string) {
	args := parseArguments(words, w.valued+" "+w.chdir+" "+w.script, true)
	if args.has(w.inert) {
		return
	}
	c.part.add(w.class)
	if dirs := args.values(w.chdir); len(dirs) > 0 {
		c = c.in(dirs...)
	}
	command := after(args.operands, w.skip)
	for len(command) > 0 && (command[0] == "-" || strings.Contains(command[0], "=")) {
		command = command[1:]
	}
	c.nest(func() {
		if scripts := args.values(w.script); len(scripts) > 0 {
			c.script(strings.Join(slices.Concat(scripts, command), " "))
		} else {
			c.run(command)
		}
	})
}

// inlineShell reads the script of `sh -c` or `sh <<EOF` as parts of their own.
func (c call) inlineShell(words []string) {
	args := parseArguments(words, "-o -O --rcfile --init-file", true)
	switch {
	case args.has("-n"):
	case args.has("-c") && len(args.operands) > 0:
		c.nest(func() { c.script(args.operands[0]) })
	case args.has("-s") || len(args.operands) == 0 || args.operands[0] == "-":
		c.nest(func() { c.script(c.stdin) })
	}
}

// spawn reads a command that another one runs for each file, as a part of its own.
func (c call) spawn(words []string, placeholder, file string) {
	filled := make([]string, len(words))
	for i, word := range words {
		if filled[i] = strings.ReplaceAll(word, placeholder, unknown); word == placeholder {
			filled[i] = file
		}
		if c.budget -= len(filled[i]); c.budget < 0 {
			c.giveUp(errTooLong)
			return
		}
	}
	c = c.in()
	c.part, c.stdin = c.newPart(c.part.text), ""
	c.nest(func() { c.run(filled) })
}

// xargs assumes that the files it is fed lie in the current folder.
func (c call) xargs(words []string) {
	args := parseArguments(words, "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars", true)
	if placeholders := args.values("-I"); len(placeholders) > 0 && placeholders[0] != "" {
		c.spawn(args.operands, placeholders[0], "./"+unknown)
	} else if len(args.operands) > 0 {
		c.spawn(slices.Concat(args.operands, []string{"{}"}), "{}", "./"+unknown)
	}
}

func (c call) find(words []string) {
	for len(words) > 0 && slices.Contains([]string{"-H", "-L", "-P"}, words[0]) {
		words = words[1:]
	}
	n := 0
	for n < len(words) && !strings.HasPrefix(words[n], "-") && words[n] != "(" && words[n] != "!" {
		n++
	}
	starts := words[:n]
	if n == 0 {
		starts = []string{"."}
	}
	// The start that matters most stands for every file that is found.
	found := slices.MaxFunc(starts, func(a, b string) int { return int(c.ctx.locate(c.dir, a) - c.ctx.locate(c.dir, b)) })
	if slices.Contains(words, "-delete") {
		c.part.add(FileDelete)
		c.writes(starts...)
	}
	for i := n; i < len(words); i++ {
		if slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, words[i]) {
			first := i + 1
			for i < len(words) && words[i] != ";" && (words[i] != "+" || words[i-1] != "{}") {
				i++
			}
			c.spawn(words[first:i], "{}", found)
		}
	}
}
