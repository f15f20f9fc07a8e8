package policy

import (
	"path"
	"slices"
	"strings"
)

// call is the state for analysing one simple command, such as `sudo rm -r build`.
type call struct {
	*shell
	// part collects what is found out about the command.
	part *part
	// stdin is the command's here-document, if it has one.
	stdin string
}

// analyze records in c.part what the command does. It looks through wrappers such as sudo and env.
func (c call) analyze(words []string) {
	if len(words) == 0 {
		return
	}
	c.part.forms = append(c.part.forms, words)
	name := path.Base(words[0])
	rest := words[1:]
	// A versioned name, such as python3.12, is treated like the plain one.
	if strings.HasPrefix(name, "python") || strings.HasPrefix(name, "pip3") {
		name = strings.TrimRight(name, "0123456789.")
	}
	if wrap, ok := wrappers[name]; ok {
		c.unwrap(wrap, rest)
		return
	}
	// Any argument may name a secret file, unless it is prose or is only being printed.
	if name != "echo" && name != "printf" {
		for _, word := range rest {
			c.part.notePath(c.dir, c.ctx.expandHome(word))
			if !strings.ContainsAny(word, " \n") {
				c.part.noteName(word)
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
			c.nest(func() { c.analyze(args.operands) })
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

// changeDir follows a cd. The folder becomes unknown after `cd -`, or if its path grows absurdly long.
func (c call) changeDir(name string) {
	c.dir = resolve(c.dir, name)
	if name == "-" || len(c.dir) > maxPathBytes {
		c.dir = unknown
	}
}

// inSubprocess returns the call with a shell state of its own, after changing to each of dirs in turn.
// The caller's working directory is not affected.
func (c call) inSubprocess(dirs ...string) call {
	sub := *c.shell
	c.shell = &sub
	for _, dir := range dirs {
		c.changeDir(dir)
	}
	return c
}

// writes records that the command changes the named files. It skips "-", which means standard output.
func (c call) writes(names ...string) {
	for _, name := range names {
		if name != "-" && name != "" {
			c.part.noteWrite(c.ctx.locate(c.dir, name))
		}
	}
}

// unwrap analyses the command that a wrapper runs. The words are the wrapper's arguments.
func (c call) unwrap(wrap wrapper, words []string) {
	args := parseArguments(words, wrap.withValue+" "+wrap.chdir+" "+wrap.script, true)
	if args.has(wrap.noEffect) {
		return
	}
	c.part.add(wrap.class)
	if dirs := args.values(wrap.chdir); len(dirs) > 0 {
		c = c.inSubprocess(dirs...)
	}
	command := after(args.operands, wrap.skip)
	// Skip the NAME=VALUE settings that env and sudo accept before the command.
	for len(command) > 0 && (command[0] == "-" || strings.Contains(command[0], "=")) {
		command = command[1:]
	}
	c.nest(func() {
		if scripts := args.values(wrap.script); len(scripts) > 0 {
			c.script(strings.Join(slices.Concat(scripts, command), " "))
		} else {
			c.analyze(command)
		}
	})
}

// inlineShell analyses the script of `sh -c` or `sh <<EOF`. Its commands become parts of their own.
func (c call) inlineShell(words []string) {
	args := parseArguments(words, "-o -O --rcfile --init-file", true)
	switch {
	case args.has("-n"):
		// The shell only checks the syntax.
	case args.has("-c") && len(args.operands) > 0:
		c.nest(func() { c.script(args.operands[0]) })
	case args.has("-s") || len(args.operands) == 0 || args.operands[0] == "-":
		c.nest(func() { c.script(c.stdin) })
	}
}

// spawn analyses a command that find or xargs runs for each file, as a part of its own. A word that is exactly
// the placeholder is replaced by file. Inside a longer word, the placeholder counts as unknown text.
func (c call) spawn(words []string, placeholder, file string) {
	filled := make([]string, len(words))
	for i, word := range words {
		if word == placeholder {
			filled[i] = file
		} else {
			filled[i] = strings.ReplaceAll(word, placeholder, unknown)
		}
		c.budget -= len(filled[i])
		if c.budget < 0 {
			c.markUnreadable(errTooLong)
			return
		}
	}
	c = c.inSubprocess()
	c.part = c.newPart(c.part.text)
	c.stdin = ""
	c.nest(func() { c.analyze(filled) })
}

// xargs analyses the command that xargs runs. It assumes that the files on its input are in the current folder.
func (c call) xargs(words []string) {
	args := parseArguments(words, "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars", true)
	if placeholders := args.values("-I"); len(placeholders) > 0 && placeholders[0] != "" {
		c.spawn(args.operands, placeholders[0], "./"+unknown)
	} else if len(args.operands) > 0 {
		c.spawn(slices.Concat(args.operands, []string{"{}"}), "{}", "./"+unknown)
	}
}

// find analyses the -delete action of find, and the commands of its -exec actions.
func (c call) find(words []string) {
	for len(words) > 0 && slices.Contains([]string{"-H", "-L", "-P"}, words[0]) {
		words = words[1:]
	}
	// The starting folders come before the expression.
	startCount := 0
	for startCount < len(words) && !strings.HasPrefix(words[startCount], "-") && words[startCount] != "(" && words[startCount] != "!" {
		startCount++
	}
	starts := words[:startCount]
	if startCount == 0 {
		starts = []string{"."}
	}
	// The starting folder in the most sensitive zone stands in for every file that is found.
	found := slices.MaxFunc(starts, func(a, b string) int { return int(c.ctx.locate(c.dir, a) - c.ctx.locate(c.dir, b)) })
	if slices.Contains(words, "-delete") {
		c.part.add(FileDelete)
		c.writes(starts...)
	}
	for i := startCount; i < len(words); i++ {
		if slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, words[i]) {
			// The command ends at ";", or at a "+" that follows "{}".
			first := i + 1
			for i < len(words) && words[i] != ";" && (words[i] != "+" || words[i-1] != "{}") {
				i++
			}
			c.spawn(words[first:i], "{}", found)
		}
	}
}
